# Sources
#   [ernst] Dominik Ernst, github.com/RRZE-HPC/gpu-benches at 1038c5d0, result files
#   [luo25] Luo et al., arXiv 2501.12084, as quoted by others
#   [luo24] Luo et al., arXiv 2402.13499, as quoted by others
#   [cudnn] github.com/NVIDIA/cudnn-frontend, pull requests 650 and 715
#   [cccl] NVIDIA's cuda/__device/arch_traits.h, in the package nvidia-cuda-cccl 13.3
#   [xla] github.com/openxla/xla at 0774019d, xla/backends/gpu/target_config/specs/h100_sxm.txtpb
#   [together] Together AI, together.ai/blog/road-to-together-compiler, November 2026
#   [sass] github.com/cicuvc/nvidia-sass-document at 0e519401, h100_icache_loop_replay.md
#   [vla] github.com/revollllt/flash-vla at b035cbaa, hardware-unit-test/sm90/constants.yaml
name: h100
product: NVIDIA H100 SXM5 80 GB
architecture: 90               # [xla]

sm_count: 132                  # [xla]
threads_per_sm: 2048           # [cccl]
registers_per_sm: 65536        # [cccl]
shared_bytes_per_sm: 233472    # [cccl] 228 KiB
shared_bytes_per_block: 232448 # [cccl] 227 KiB
shared_bytes_reserved: 1024    # [cccl]
l2_mib: 50                     # [xla]
memory_gib: 80                 # as sold; the driver shows 79.1 [xla]

clock_mhz: 1980                # [xla] boost
mma_flop_per_sm_cycle: 2662    # 65% [luo25] of the peak of 4096 [cudnn]
l2_gb_per_s: 9914              # [ernst] H200: the same SMs and clock
dram_gb_per_s: 3070            # estimate: 3350 [xla] x the 92% of an H100 PCIe [ernst]
l2_bytes_per_sm_cycle: 64      # estimate: the port's width; with all SMs pulling, each gets 15 to 38

shared_latency_cycles: 29      # [luo25] H800
mma_latency_cycles: 24.1       # [luo24] H800
l2_latency_cycles: 280         # [ernst] GH200, a small set
l2_crossing_cycles: 156        # [luo25] H800: 414 far, 258 near
dram_latency_cycles: 687       # [ernst] GH200

stream_step_us: 2.5            # [ernst] H200, 16 blocks
graph_step_us: 1.4             # [vla]; [ernst] has 1.3 on an H200
counter_step_us: 1.0           # [ernst] H200, 16 blocks
dependent_launch_us: 0.645     # [together]

first_instruction_cache_kib: 32 # [sass]
instruction_cache_kib: 128      # [sass]

wgmma_flop_per_sm_cycle: 3932   # 96% [luo25] of the peak
