"""Whole jobs, read exactly as the planted fixture says that it left them."""

import os
from collections import Counter

import pytest
from builds import CONDA, DEBIAN, MVAPICH, OFI_DEBUGINFO, STANDARD_ABI, STOCK, WITH_DWARF, WITH_TCP_PROVIDER, on
from jobs import Job, envelopes, mqdump, report
from truth import check_job, check_rank

SEEDS = range(1, 1 + int(os.environ.get("MQDUMP_SEEDS", "20")))
NETWORK = {"MPIR_CVAR_NOLOCAL": "1"}
MIXED = {"MPIR_CVAR_NUM_CLIQUES": "2"}
# Here libfabric's addresses are not in the order of the ranks.
BY_BLOCK = {**MIXED, "MPIR_CVAR_CLIQUES_BY_BLOCK": "1"}
TCP = {"MPIR_CVAR_CH4_NETMOD": "ofi", "FI_PROVIDER": "tcp"}
LIBFABRIC = {"MPIR_CVAR_CH4_NETMOD": "ofi", "FIXTURE_MAY_NOT_ARRIVE": "1"}


def snapshot_of(job, *targets):
    path = job.folder / "job.snapshot"
    assert mqdump("capture", *targets, "-o", path).returncode == 0
    return path


@on(*WITH_DWARF)
@pytest.mark.parametrize("seed", SEEDS)
def test_debug_information_gives_every_operation(build, seed, empty_cache):
    with Job(build, "planted", seed) as job:
        check_job(report(job.pid, env=empty_cache), job)
        check_job(report(snapshot_of(job, job.pid), env=empty_cache), job)
        check_job(report(job.cores(), env=empty_cache), job)
    assert not os.path.exists(empty_cache["XDG_CACHE_HOME"]), "nothing should have been learned"


@on(*STOCK)
@pytest.mark.parametrize("seed", SEEDS)
def test_a_learned_layout_gives_every_operation(build, seed):
    with Job(build, "planted", seed) as job:
        check_job(report(job.pid), job)


@on(*STOCK, OFI_DEBUGINFO)
def test_gcore_and_snapshots_of_it(build, empty_cache):
    with Job(build, "planted", 21) as job:
        cores = job.gcore()
        path = {"PATH": f"{build.prefix}/bin:{os.environ['PATH']}"}
        check_job(report(cores, env=path), job)
        # A snapshot carries its layout.
        check_job(report(snapshot_of(job, cores), env=empty_cache), job)
        check_job(report(job.cores(), env=path), job)


@on(CONDA["4.3.2"], CONDA["5.0.2"])
@pytest.mark.parametrize("path", [NETWORK, MIXED], ids=["ucx", "mixed"])
@pytest.mark.parametrize("seed", SEEDS)
def test_over_the_network(build, path, seed):
    with Job(build, "planted", seed, env=path) as job:
        check_job(report(job.pid), job)


@on(CONDA["4.2.3"], CONDA["5.0.2"], long=[CONDA["4.3.2"]])
@pytest.mark.parametrize("path", [{}, MIXED], ids=["local", "mixed"])
def test_several_vcis(build, path):
    with Job(build, "planted", 3, env={"MPIR_CVAR_CH4_NUM_VCIS": "3", "MPIR_CVAR_CH4_NETMOD": "ucx", **path}) as job:
        check_job(report(job.pid), job)


@on(OFI_DEBUGINFO, CONDA["4.1.2"])
def test_several_vcis_beside_libfabric(build):
    with Job(build, "planted", 4, env={"MPIR_CVAR_CH4_NUM_VCIS": "2"}) as job:
        check_job(report(job.pid), job)


@on(DEBIAN, CONDA["5.0.2"], long=[CONDA["4.3.2"]])
@pytest.mark.parametrize("setting", ["UCX_PROTO_ENABLE=y", "UCX_PROTO_ENABLE=n", "UCX_RNDV_THRESH=inf"])
@pytest.mark.parametrize("seed", SEEDS[:2])
def test_other_ucx_protocols_are_never_misread(build, setting, seed):
    with Job(build, "planted", seed, env=dict([setting.split("=")], **NETWORK)) as job:
        check_job(report(job.pid), job, exactly=False)


def test_ucx_over_tcp():
    with Job(DEBIAN, "planted", 7, env={"UCX_TLS": "tcp,self", "UCX_NET_DEVICES": "lo"}) as job:
        check_job(report(job.pid), job, exactly=False)


@on(*WITH_TCP_PROVIDER)
@pytest.mark.parametrize("path", [NETWORK, BY_BLOCK], ids=["network", "mixed"])
@pytest.mark.parametrize("seed", SEEDS[:3])
def test_libfabrics_tcp_provider(build, path, seed):
    with Job(build, "planted", seed, env={**TCP, **path}) as job:
        # It sends the data of an MPI_Bsend at once, and the program cannot tell that.
        check_job(report(job.pid), job, bsends_wait=False)


@on(CONDA["4.2.3"], CONDA["5.0.2"], long=[CONDA["4.3.2"]])
@pytest.mark.parametrize("setting", ["MPIR_CVAR_CH4_NUM_VCIS=2", "MPIR_CVAR_CH4_OFI_EAGER_THRESHOLD=20000"])
def test_the_tcp_provider_is_never_misread(build, setting):
    with Job(build, "planted", 8, env=dict([setting.split("=")], **TCP, **NETWORK)) as job:
        document = report(job.pid)
        check_job(document, job, exactly=False)
    assert document["ranks"][0]["communicators"][0]["unexpected"]


@on(CONDA["4.1.2"])
def test_the_first_release_of_the_tcp_provider(build):
    """libfabric 1.18 leaves every large message in the socket, and all that follows it."""
    with Job(build, "planted", 9, env={**LIBFABRIC, **TCP, **NETWORK}) as job:
        document = report(job.pid)
        check_job(document, job, exactly=False)
    receives = [each for comm in document["ranks"][0]["communicators"] for each in comm["receives"] or []]
    assert receives and all(each["peer"] is not None and each["tag"] is not None for each in receives)


@on(CONDA["5.0.2"])
def test_messages_left_in_a_socket_make_a_queue_unknown(build):
    with Job(build, "states", "crowd", ranks=2, env={**TCP, **NETWORK}) as job:
        document = report(job.pid)
    world = document["ranks"][1]["communicators"][0]
    assert world["unexpected"] is None
    assert [each["tag"] for each in world["partial"]["unexpected"]] == list(range(64))
    assert "FI_TCP_MAX_SAVED" in document["notes"][0]


@on(OFI_DEBUGINFO, CONDA["4.1.2"], CONDA["4.3.2"], CONDA["5.0.2"], long=[CONDA["4.2.3"]])
@pytest.mark.parametrize("path", [NETWORK, MIXED], ids=["network", "mixed"])
def test_other_providers_are_right_or_unknown(build, path):
    provider = {"FI_PROVIDER": "sockets"} if build in WITH_TCP_PROVIDER else {}
    with Job(build, "planted", 5, env={**LIBFABRIC, **provider, **path}) as job:
        document = report(job.pid)
        check_job(document, job, exactly=False)
    world = document["ranks"][0]["communicators"][0]
    assert world["unexpected"] is None
    assert world["receives"]
    assert any("libfabric" in note for note in document["notes"])


@on(MVAPICH)
@pytest.mark.parametrize("seed", SEEDS[:3])
def test_a_derivative_of_mpich(build, seed):
    with Job(build, "planted", seed) as job:
        check_job(report(job.pid), job)


@on(STANDARD_ABI)
@pytest.mark.parametrize(
    "path",
    [
        pytest.param(MIXED, id="mixed"),
        pytest.param({}, id="local", marks=pytest.mark.long),
        pytest.param(NETWORK, id="ucx", marks=pytest.mark.long),
        pytest.param({**TCP, **BY_BLOCK}, id="tcp", marks=pytest.mark.long),
    ],
)
@pytest.mark.parametrize("seed", SEEDS[:3])
def test_the_standard_abi(build, path, seed):
    with Job(build, "planted", seed, env=path) as job:
        check_job(report(job.pid), job, bsends_wait="FI_PROVIDER" not in path)


@on(STANDARD_ABI, long=[CONDA["5.0.2"]])
def test_a_wildcard_is_told_from_the_null_process(build):
    """The standard ABI's MPI_ANY_SOURCE is MPICH's MPI_PROC_NULL."""
    with Job(build, "states", "special_sources", ranks=2) as job:
        world = report(job.pid)["ranks"][0]["communicators"][0]
    assert envelopes(world["inactive"]) == [(-1, -1, 2, 4)]


OTHERS_WITH_SHARED_MEMORY = [CONDA["4.2.3"], CONDA["4.3.2"], MVAPICH, STANDARD_ABI]


@on(CONDA["4.1.2"], CONDA["5.0.2"], long=[*OTHERS_WITH_SHARED_MEMORY, OFI_DEBUGINFO])
@pytest.mark.parametrize("seed", [6, *(pytest.param(each, marks=pytest.mark.long) for each in (7, 8))])
def test_one_rank_alone_does_not_guess_its_shared_memory_sends(build, seed):
    sends = []
    with Job(build, "planted", seed) as job:
        for number, pid in enumerate(job.pids):
            document = report(pid)
            (rank,) = document["ranks"]
            check_rank(document, rank, job.truth(number), exactly=False)
            sends += [send for comm in rank["communicators"] for send in comm["sends"]]
    if build != OFI_DEBUGINFO:
        assert any(send["tag"] is None and send["peer"] is None for send in sends)
        assert any(send["tag"] is None and None not in (send["peer"], send["bytes"]) for send in sends)


@on(CONDA["5.0.2"], OFI_DEBUGINFO, long=OTHERS_WITH_SHARED_MEMORY)
def test_one_rank_alone_shows_what_its_sends_still_hold(build):
    """4.1 has a request for every small send, and so has no unused ones left after MPI_Init."""
    with Job(build, "states", "unanswered_sends", ranks=2) as job:
        sends = report(job.pids[0])["ranks"][0]["communicators"][0]["sends"]
    found = Counter((send["peer"], send["tag"], send["bytes"]) for send in sends)
    if build == OFI_DEBUGINFO:
        assert found == Counter([(1, 1, 800000), (1, 2, 1200000), (1, 3, 40), (1, 5, 28)])
    else:
        assert found == Counter([(1, None, 800000), (1, None, 1200000), (None, None, 40), (None, None, None)])


@pytest.mark.every_build
@pytest.mark.parametrize(
    ("provider", "build"),
    [
        ("shm", CONDA["5.0.2"]),
        ("tcp;ofi_rxm", CONDA["4.3.2"]),
        # These two have libfabric 1.18 and 1.17.
        ("tcp;ofi_rxm", CONDA["4.1.2"]),
        pytest.param("tcp;ofi_rxm", OFI_DEBUGINFO, marks=pytest.mark.long),
        pytest.param("tcp;ofi_rxm", CONDA["5.0.2"], marks=pytest.mark.long),
        pytest.param("shm", CONDA["4.3.2"], marks=pytest.mark.long),
        pytest.param("sm2", CONDA["4.3.2"], marks=pytest.mark.long),
    ],
    ids=lambda each: getattr(each, "name", each),
)
@pytest.mark.parametrize("seed", SEEDS)
def test_libfabrics_other_software_matching(provider, build, seed):
    with Job(build, "planted", seed, env={**TCP, **NETWORK, "FI_PROVIDER": provider}) as job:
        # With debug information, that would wait for a blocked call.
        assert mqdump("learn", job.pid).returncode == 0
        document = report(job.pid)
        check_job(document, job, lists=("receives", "unexpected"))
        check_job(document, job, exactly=False)
