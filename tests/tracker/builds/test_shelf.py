import os
import tempfile
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from perfkit.tracker.builds import shelf

paths = st.lists(st.sampled_from(["a", "b", "__pycache__"]), max_size=2).flatmap(
    lambda folders: st.sampled_from(["x", "y.nbi"]).map(lambda name: Path(*folders, name))
)


def write(top, names, text):
    for name in names:
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_text(text)


@given(st.sets(paths), st.sets(paths))
def test_a_folder_is_restored_to_what_was_sealed_or_not_at_all(made, written):
    with tempfile.TemporaryDirectory() as scratch:
        write(top := Path(scratch), made, "made")
        shelf.seal(top)
        write(top, written, "written")
        assert (shelf.restore(top) is None) == bool(made & written)
        if not made & written:
            left = {at.relative_to(top) for at in top.rglob("[xy]*")}
            assert (left, shelf.restore(top)) == (made, [])


def test_an_edit_through_a_link_a_new_mode_and_a_missing_seal_all_count(tmp_path):
    write(kept := tmp_path / "kept", ["file"], "100")
    assert (shelf.restore(kept), shelf.note_of(kept)) == (None, {})
    os.utime(kept / "file", (1, 1))
    os.link(kept / "file", tmp_path / "link")
    for spoil in (lambda path: path.write_text("900"), lambda path: path.chmod(0o700)):
        shelf.seal(kept, key="k")
        assert (shelf.restore(kept), shelf.note_of(kept)) == ([], {"key": "k"})
        spoil(tmp_path / "link")
        assert shelf.restore(kept) is None


def test_a_link_that_a_run_left_is_removed_and_its_target_is_not(tmp_path):
    write(tmp_path, ["kept/file", "data/precious"], "")
    shelf.seal(tmp_path / "kept")
    (tmp_path / "kept/data").symlink_to(tmp_path / "data")
    assert shelf.restore(tmp_path / "kept") == ["data"]
    assert (tmp_path / "data/precious").exists()


def test_the_folders_used_longest_ago_and_the_unfinished_make_room(tmp_path):
    for age, name in enumerate("abcd"):
        shelf.seal(tmp_path / name)
        os.utime(tmp_path / name / ".seal", (100 - age, 100 - age))
    (tmp_path / "unfinished").mkdir()
    shelf.restore(tmp_path / "c")
    shelf.make_room(tmp_path, 3, [tmp_path / "d"])
    assert sorted(os.listdir(tmp_path)) == ["a", "c", "d"]
