import json

import pytest
from typer.testing import CliRunner

from perfkit.cli.main import build_app
from perfkit.cpu import this_cpu
from perfkit.lab.runtime import onednn
from tests.support.commands import perfkit, refusal


def output(*args):
    """In this process, since each new one would spend seconds importing torch."""
    result = CliRunner().invoke(build_app(), args, catch_exceptions=False)
    assert result.exit_code == 0
    return result.stdout


def test_the_json_keys():
    run = json.loads(output("run", "squash", "--shape", "x=1x32x4x4", "--json"))
    assert run.keys() >= {"model", "cpu", "bf16_path", "threads", "variants"}
    assert [variant["name"] for variant in run["variants"]] == ["fp32", "bf16"]
    assert run["variants"][0].keys() >= {"median", "interval", "error", "conversions", "bf16_ops"}
    explain = json.loads(output("explain", "softmax-swish", "--no-fuse", "--json"))
    assert explain["op_counts"]["swish"] == 1
    assert explain["nodes"][0].keys() >= {"name", "op", "precision", "rule", "reason"}
    effect = json.loads(output("ablate", "data-operands", "--json"))["rules"][0]
    assert effect.keys() >= {"rule", "ratio", "interval", "error_with", "error_without"}
    assert effect.keys() >= {"conversions_with", "conversions_without"}


def test_the_tables():
    run = output("run", "picodet", "--shape", "image=1x3x64x64", "--variant", "bf16", "--profile")
    assert all(part in run for part in ("boxes kept", "time per op", "where the error grows"))
    assert "float32 to float64 takes the generic kernel" in output("explain", "onednn-cast")
    assert "the same graph" in output("explain", "squash", "--against", "bf16-no-scale-skip")
    assert "2 → 0" in output("ablate", "data-operands")


def test_an_unknown_rule_ends_in_one_line_that_names_the_valid_ones():
    assert "scale-skip, data-operands" in refusal("run", "picodet", "--variant", "bf16-no-skip")


@pytest.mark.parametrize(("cap", "path"), [("AVX512_CORE", "emulated"), ("AVX2", "widened")])
def test_a_cpu_without_bf16_instructions_says_so_once_and_is_right(cap, path):
    has_avx512 = this_cpu().instruction_set.startswith(("avx512", "amx"))
    if path == "emulated" and not (has_avx512 and onednn.ops()):
        pytest.skip("this CPU has no AVX-512 to emulate bf16 with")
    if this_cpu().instruction_set == "arm_bf16":
        pytest.skip("the caps are for x86")
    arguments = ["picodet", "--shape", "image=1x3x96x96", "--json"]
    done = perfkit("run", *arguments, env={"ONEDNN_MAX_CPU_ISA": cap})
    (line,) = done.stderr.splitlines()
    assert "bf16 is not expected to be faster here" in line
    result = json.loads(done.stdout)
    fp32, bf16 = result["variants"]
    assert result["bf16_path"] == path
    assert fp32["error"] < 1e-4 < bf16["error"] < 0.1
