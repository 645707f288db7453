"""Outputs appear whole or not at all, and a failure names the output."""

import re
from pathlib import Path

import pytest

from cubeplan.errors import CubeplanError
from cubeplan.files import new_file, new_folder


def fill_the_disk():
    Path("/dev/full").write_text("more")


def test_a_file_appears_when_it_is_complete(tmp_path):
    path = tmp_path / "new" / "a.txt"
    with new_file(str(path)) as draft:
        draft.write_text("whole")
        assert not path.exists()
    assert [child.read_text() for child in path.parent.iterdir()] == ["whole"]


@pytest.mark.parametrize("name", ["new/job", "."])
def test_a_folder_appears_when_it_is_complete(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    with new_folder(name) as draft:
        with new_file(draft / "user" / "a.txt") as inner:
            inner.write_text("whole")
        assert not Path(name, "user").exists()
    assert sorted(Path(name).rglob("*")) == [Path(name, "user"), Path(name, "user/a.txt")]
    assert not list(tmp_path.rglob(".draft-*"))


@pytest.mark.parametrize("create", [new_file, new_folder])
def test_a_full_disk_names_the_output_and_leaves_nothing(tmp_path, create):
    path = tmp_path / "new" / "deeper" / "out"
    message = f"^cannot write {re.escape(str(path))}: No space left on device$"
    with pytest.raises(CubeplanError, match=message), create(path):
        fill_the_disk()
    assert not list(tmp_path.iterdir())


def test_a_file_in_a_draft_folder_is_named_by_its_final_path(tmp_path):
    message = f"^cannot write {re.escape(str(tmp_path / 'a.txt'))}: No space"
    with pytest.raises(CubeplanError, match=message), new_folder(tmp_path) as draft, new_file(draft / "a.txt"):
        fill_the_disk()
    assert not list(tmp_path.iterdir())


def test_trouble_with_an_input_names_that_too(tmp_path):
    with pytest.raises(CubeplanError, match=r"out: .*missing: No such file"), new_file(tmp_path / "out"):
        (tmp_path / "missing").read_text()


def test_a_failure_keeps_the_file_that_was_to_be_replaced(tmp_path):
    (tmp_path / "a").write_text("mine")
    with pytest.raises(KeyboardInterrupt), new_file(tmp_path / "a", overwrite=True) as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    assert [child.read_text() for child in tmp_path.iterdir()] == ["mine"]


@pytest.mark.parametrize(
    ("create", "name", "cause"),
    [
        (new_file, "file", "already exists"),
        (new_file, ".", "is a folder"),
        (new_file, "file/below", "Not a directory"),
        (new_folder, "file", "is a file"),
        (new_folder, ".", "is not empty"),
        (new_folder, "file/below/deeper", "Not a directory"),
        (new_folder, "x" * 300, "name too long"),
    ],
)
def test_an_unusable_output_is_refused_on_entry(tmp_path, create, name, cause):
    (tmp_path / "file").write_text("mine")
    with pytest.raises(CubeplanError, match=cause), create(tmp_path / name):
        pytest.fail("the work began")
    assert [child.read_text() for child in tmp_path.iterdir()] == ["mine"]


def test_the_draft_of_a_killed_run_does_not_block_the_next(tmp_path):
    (tmp_path / ".draft-old").mkdir()
    with new_folder(tmp_path) as draft:
        (draft / "a").touch()
    assert (tmp_path / "a").exists()


def test_a_file_that_appeared_meanwhile_is_kept(tmp_path):
    with pytest.raises(CubeplanError, match="already exists"), new_file(tmp_path / "a") as draft:
        draft.write_text("slower")
        (tmp_path / "a").write_text("first")
    assert [child.read_text() for child in tmp_path.iterdir()] == ["first"]


def test_two_commands_do_not_mix_their_files_in_one_folder(tmp_path):
    with pytest.raises(CubeplanError, match="is not empty"), new_folder(tmp_path) as slower:
        (slower / "a").write_text("slower")
        with new_folder(tmp_path) as first:
            (first / "a").write_text("first")
    assert [child.read_text() for child in tmp_path.iterdir()] == ["first"]


def test_a_stray_file_does_not_cost_the_results(tmp_path):
    with new_folder(tmp_path) as draft:
        (draft / "a").touch()
        (tmp_path / "notes").touch()
    assert (tmp_path / "a").exists()
