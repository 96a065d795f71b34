import pytest

from perfkit import cpu


@pytest.mark.parametrize(
    ("cap", "path"),
    [
        ("ALL", "native"),
        ("AVX512_CORE_BF16", "native"),
        ("avx512_core", "emulated"),
        ("AVX2", "widened"),
    ],
)
def test_a_cap_on_onednn_lowers_the_bf16_path(monkeypatch, cap, path):
    flags = frozenset(["avx2", "avx512f", "avx512bw", "avx512vl", "avx512dq", "avx512_bf16"])
    monkeypatch.setattr(cpu, "_model_and_flags", lambda: ("Any", flags))
    monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", cap)
    assert cpu.this_cpu().bf16_path == path


def test_the_kind_of_a_cpu_can_name_a_folder():
    xeon = cpu.Cpu("Intel(R) Xeon(R) Platinum 8370C CPU @ 2.80GHz", "avx512", 4)
    assert xeon.kind == "intel-xeon-platinum-8370c-avx512-4c"


@pytest.mark.parametrize(
    ("model", "instruction_set", "is_fast"),
    [
        ("AMD EPYC", "avx512_bf16", True),
        ("Intel Xeon", "avx512_bf16", False),
        ("Intel Xeon", "amx", True),
        ("AMD EPYC", "avx2", False),
    ],
)
def test_bf16_is_fast_only_where_its_products_are(model, instruction_set, is_fast):
    assert cpu.Cpu(model, instruction_set, 2).has_fast_bf16 == is_fast
