import os

from perfkit.tracker.builds.interpreter import distributions


def test_a_folder_that_is_refilled_with_its_old_mtime_is_listed_afresh(tmp_path):
    for version in ("1.0", "2.0"):
        info = tmp_path / f"dep-{version}.dist-info"
        info.mkdir()
        (info / "METADATA").write_text(f"Name: dep\nVersion: {version}\n")
        os.utime(tmp_path, (1, 1))
        assert distributions([tmp_path])["dep"].version == version
        info.rename(tmp_path / version)
