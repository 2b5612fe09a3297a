# The paper's training run (Tables 7 and 8): one epoch over six PDEgym sets, by their sizes.
#
#   accelerate launch --config_file configs/gpus.yaml -m phaedra_stack train-tokenizer \
#       --config configs/pdegym.yaml --out phaedra-4x4
#
# The sets are downloaded whole. For local copies, name their folders. PDEgym is CC BY-NC 4.0.
preset: paper-4x4
steps: 300000
batch_size: 16
# The authors' weights were trained with open edges.
periodic: none
sources:
  - {files: "hf://datasets/camlab-ethz/CE-Gauss", variables: [rho, u, v, p], statistics: CE-Gauss}
  - {files: "hf://datasets/camlab-ethz/CE-KH", variables: [rho, u, v, p], statistics: CE-KH}
  - {files: "hf://datasets/camlab-ethz/CE-CRP", variables: [rho, u, v, p], statistics: CE-CRP}
  - {files: "hf://datasets/camlab-ethz/CE-RP", variables: [rho, u, v, p], statistics: CE-RP}
  - {files: "hf://datasets/camlab-ethz/NS-Gauss", variables: [u, v], statistics: NS-Gauss}
  - {files: "hf://datasets/camlab-ethz/NS-Sines", variables: [u, v], statistics: NS-Sines}
