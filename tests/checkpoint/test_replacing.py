import os
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import tinygrad_edu as te
from tests.documents import ROOT
from tests.train.models import assert_same_state, mlp

PAUSED_SAVE = """
import os, sys
import tinygrad_edu as te
from tests.train.models import mlp

os.fsync = lambda descriptor: input("written\\n") == "die" and os.kill(os.getpid(), 9)
te.save(sys.argv[1], mlp(rng=5))
"""


def assert_holds(path, seed):
    te.load(path, model := mlp(rng=99))
    assert_same_state(model, mlp(rng=seed))


@pytest.fixture
def paused_save(path):
    """Another process, which has written its temporary file and waits to be told to go on or to die."""
    command = [sys.executable, "-c", PAUSED_SAVE, path]
    with subprocess.Popen(
        command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as process:
        assert process.stdout.readline() == "written\n"
        yield process
        process.kill()


@pytest.mark.parametrize("name", ["model.safetensors", "next epoch.safetensors"])
def test_the_next_save_removes_what_a_killed_save_left_and_nothing_else(name, paused_save, path):
    paused_save.communicate("die\n")
    assert len(list(path.parent.glob("*.tmp"))) == 1 and not path.exists()
    others = [path.with_name(other) for other in (".0123456789abcdef.tmp", ".a.lock", ".a.tmp")]
    for other in others:
        other.touch()
    te.save(target := path.with_name(name), mlp())
    assert set(path.parent.iterdir()) == {target, *others}


def test_a_save_that_is_still_running_is_left_alone(paused_save, path):
    running = set(path.parent.iterdir())
    te.save(path, mlp())
    assert set(path.parent.iterdir()) == {path, *running}
    paused_save.communicate("\n")
    assert paused_save.returncode == 0 and list(path.parent.iterdir()) == [path]
    assert_holds(path, 5)


def test_threads_can_save_into_one_folder(tmp_path):
    def save_often(seed):
        for _ in range(15):
            te.save(tmp_path / str(seed), mlp(rng=seed))
            assert_holds(tmp_path / str(seed), seed)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(save_often, range(4)))
    assert sorted(file.name for file in tmp_path.iterdir()) == list("0123")


@pytest.mark.skipif(os.name != "posix", reason="Windows needs no locks")
@pytest.mark.parametrize("locks", ["unseen", "unsupported"])
def test_overlapping_saves_both_finish_on_a_disk_whose_locks_do_not_work(locks, path, monkeypatch):
    def flock(file, operation):
        if locks == "unsupported":
            raise OSError(37, "No locks available")

    def save_meanwhile(descriptor, fsync=os.fsync):
        monkeypatch.setattr(os, "fsync", fsync)
        te.save(path.with_name("other"), mlp(rng=2))

    monkeypatch.setattr("fcntl.flock", flock)
    monkeypatch.setattr(os, "fsync", save_meanwhile)
    te.save(path, mlp(rng=1))
    assert_holds(path, 1)
    assert_holds(path.with_name("other"), 2)
    assert len(list(path.parent.iterdir())) == 2


@pytest.mark.parametrize("failure", [OSError(28, "No space left on device"), KeyboardInterrupt()])
def test_a_failed_save_leaves_the_old_file_and_nothing_else(failure, path, monkeypatch):
    def fail(descriptor):
        raise failure

    te.save(path, mlp())
    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(type(failure)):
        te.save(path, mlp(rng=2))
    assert path.read_bytes() == before and list(path.parent.iterdir()) == [path]


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX links and permissions")
def test_saving_keeps_links_and_permissions(path):
    te.save(path, mlp())
    path.chmod(0o640)
    (link := path.with_name("latest")).symlink_to(path)
    te.save(link, mlp(rng=2))
    te.load(path, model := mlp())
    assert_same_state(model, mlp(rng=2))
    assert link.is_symlink() and stat.S_IMODE(path.stat().st_mode) == 0o640
