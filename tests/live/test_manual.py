"""The commands that the manual shows, and the packages that it describes."""

import os
import re
import shutil
import subprocess

import pytest
from builds import BUILD, DEBIAN, ROOT, Build
from jobs import LOCAL_ONLY, PREFIX, descendants, end_family, mqdump, must, printed, run, wait_until

PAGES = ("diagnosing", "batch", "support", "totalview")


class Halo:
    """The README's job, once it is stuck."""

    def __init__(self, folder, **user):
        DEBIAN.compile(ROOT / "fixtures/halo.c", folder / "halo", "-O0")
        command = ["timeout", "120", DEBIAN.mpiexec, "-n", "4", "./halo"]
        self.process = subprocess.Popen(
            command, cwd=folder, env={**os.environ, **LOCAL_ONLY}, stdin=subprocess.DEVNULL, **user
        )
        self.pid = self.process.pid

    def __enter__(self):
        try:
            wait_until(lambda: "Tag mismatch" in mqdump(self.pid, "--confirm", "0.1").stdout, "the deadlock")
        except BaseException:
            self.__exit__()
            raise
        self.ranks = descendants(self.pid)[-4:]
        return self

    def __exit__(self, *_):
        end_family(self.process)


def commands_on(page):
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs" / f"{page}.md").read_text(), re.DOTALL)
    return [line for block in blocks for line in block.splitlines()]


def test_the_readme_shows_what_mqdump_prints(tmp_path):
    shown = re.search(r"\$ mqdump\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
    with Halo(tmp_path) as job:
        assert printed(job.pid, status=1) == shown


@pytest.mark.parametrize("page", PAGES)
def test_the_manuals_commands_work(page, tmp_path):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/libtvmpich.so").touch()
    env = {**LOCAL_ONLY, "PATH": f"{PREFIX}/bin:/usr/bin:/bin"}
    with Halo(tmp_path) as job:
        values = {
            "RANK_PIDS": " ".join(map(str, job.ranks)),
            "PID": job.pid,
            "LIBMPI": DEBIAN.library,
            "MPICH_PREFIX": tmp_path,
        }
        assert commands_on(page)
        for command in commands_on(page):
            # Other jobs may be running here, so the one with no target is given its target.
            command = re.sub(
                "|".join(values), lambda name: str(values[name[0]]), command + " PID" * (command == "mqdump")
            )
            done = run("sh", "-c", command, cwd=tmp_path, env=env)
            diagnoses = re.match(r"mqdump (?!capture|learn|doctor|watch)", command)
            assert done.returncode == (1 if diagnoses else 0), f"{command}\n{done.stderr}"


def test_the_man_page_has_every_option():
    page = (ROOT / "packaging/mqdump.1").read_text().replace("\\-", "-")
    for subcommand in ([], ["capture"], ["learn"], ["doctor"], ["run"], ["trace"], ["watch"]):
        options = re.findall(r"--[a-z][a-z-]+", mqdump(*subcommand, "--help").stdout)
        assert options
        assert [option for option in options if option not in page] == []


@pytest.mark.parametrize(("line", "expected"), [("cap", "capture"), ("run --aft", "--after"), ("--format h", "html")])
def test_completion(line, expected):
    words = [str(PREFIX / "bin/mqdump"), *line.split()]
    script = 'source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))'
    script += '; _mqdump "$1" "${@: -1}" "${@: -2:1}"; echo "${COMPREPLY[0]}"'
    assert run("bash", "-c", script, ROOT / "packaging/mqdump.bash", *words).stdout == f"{expected}\n"


def diagnoses_a_job(prefix, folder):
    cache = {"XDG_CACHE_HOME": str(folder / "cache")}
    assert re.fullmatch(r"mqdump \d+\.\d+\.\d+\n", run(prefix / "bin/mqdump", "--version").stdout)
    for part in (
        "lib/libtvmpich2.so",
        "lib/mqdump/libtvmpich.so",
        "lib/mqdump/libmqdump-record.so",
        "share/mqdump/gdb/mqdump.py",
        "share/mqdump/gdb/mqdump_answers.py",
        "share/man/man1/mqdump.1",
        "share/bash-completion/completions/mqdump",
    ):
        assert (prefix / part).stat().st_size > 0
    folder.chmod(0o777)
    nobody = {"user": "nobody", "group": "nogroup", "extra_groups": []}
    with Halo(folder, **nobody) as job:
        text = must(prefix / "bin/mqdump", job.pid, status=1, cwd=folder, env=cache, **nobody)
    assert "rank 1 waits in MPI_Recv at halo.c" in text


@pytest.mark.every_build
def test_the_deb_and_the_tarball(open_folder):
    must("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", open_folder)
    (deb,) = open_folder.glob("*.deb")
    assert "libdwarf" in run("dpkg-deb", "--field", deb, "Depends").stdout
    must("dpkg-deb", "--extract", deb, open_folder / "deb")
    diagnoses_a_job(open_folder / "deb/usr", open_folder / "deb")
    (tarball,) = open_folder.glob("*.tar.gz")
    shutil.unpack_archive(tarball, open_folder / "moved here")
    diagnoses_a_job(next((open_folder / "moved here").iterdir()), open_folder)


@pytest.mark.every_build
def test_a_build_from_a_clone_with_the_current_libdwarf(open_folder):
    must("git", "clone", "--quiet", f"file://{ROOT}", open_folder / "clone")
    # Another user may have no way into the cache.
    libdwarf = shutil.copytree(Build("conda-libdwarf").prefix, open_folder / "libdwarf", symlinks=True)
    choice = [
        f"-DLIBDWARF_INCLUDE_DIR={next(libdwarf.rglob('libdwarf.h')).parent}",
        f"-DLIBDWARF_LIBRARY={libdwarf}/lib/libdwarf.so",
    ]
    # With this, ccache finds what the checkout's own build has compiled.
    options = {"cwd": open_folder / "clone", "env": {"CCACHE_BASEDIR": str(open_folder / "clone")}}
    must(
        "cmake",
        "-S",
        ".",
        "-B",
        "build",
        "-G",
        "Ninja",
        "-DBUILD_TESTING=OFF",
        "-DMQDUMP_WERROR=ON",
        *choice,
        **options,
    )
    must("cmake", "--build", "build", **options)
    must("cmake", "--install", "build", "--prefix", open_folder / "prefix", **options)
    shutil.rmtree(open_folder / "clone")
    diagnoses_a_job(open_folder / "prefix", open_folder)
    assert str(libdwarf) in run("ldd", open_folder / "prefix/lib/mqdump/libmqdump-types.so").stdout
    queues = ["test_queues.py::test_debug_information_gives_every_operation"]
    must(
        "/usr/bin/python3",
        "-m",
        "pytest",
        *queues,
        cwd=ROOT / "tests/live",
        env={"MQDUMP_PREFIX": str(open_folder / "prefix"), "MQDUMP_SEEDS": "1"},
    )
