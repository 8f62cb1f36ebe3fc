# rattler-build build --recipe packaging/conda --channel conda-forge
package:
  name: mqdump
  version: 0.3.0

source:
  path: ../..

build:
  number: 0
  skip: not linux
  script:
    - cmake -S . -B build-conda -G Ninja $CMAKE_ARGS -DBUILD_TESTING=OFF -DMQDUMP_OWN_FMT=ON
    - cmake --build build-conda --parallel $CPU_COUNT
    - cmake --install build-conda --strip

requirements:
  build:
    - ${{ compiler("c") }}
    - ${{ compiler("cxx") }}
    - ${{ stdlib("c") }}
    - cmake >=4.4
    - ninja
    - pkg-config
  host:
    - cli11
    - elfutils
    - fmt
    - libdwarf-dev
    - liblzma-devel
    - nlohmann_json
    - zlib
    - zstd
  run:
    - elfutils
    - libdwarf
  ignore_run_exports:
    by_name: [fmt, libgcc, libstdcxx]

tests:
  - script:
      - mqdump --version

about:
  summary: Shows the message queues of an MPI job and says why it is stuck
