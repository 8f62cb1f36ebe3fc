from spack.package import conflicts, depends_on, requires, version
from spack_repo.builtin.build_systems.cmake import CMakePackage


class Mqdump(CMakePackage):
    """Shows the message queues of an MPI job and says why it is stuck.

    Install it from a checkout: spack dev-build mqdump@0.3.0"""

    has_code = False
    version("0.3.0")

    depends_on("c", type="build")
    depends_on("cxx", type="build")
    depends_on("cmake@4.4:", type="build")
    depends_on("pkgconfig", type="build")
    depends_on("cli11", type="build")
    depends_on("fmt@9:", type="build")
    depends_on("nlohmann-json@3.10:", type="build")
    depends_on("elfutils@0.188:")
    depends_on("libdwarf")
    depends_on("zlib-api")
    depends_on("zstd")

    requires("platform=linux")
    conflicts("%gcc@:15", msg="mqdump needs GCC 16 or later")

    def cmake_args(self) -> list[str]:
        return [self.define("BUILD_TESTING", False), self.define("MQDUMP_OWN_FMT", True)]
