"""The benchmarks. Most figures compare ptyrpc with a floor, measured alternately in the same run.

A floor is the baseline for a piece of work: what the kernel, gRPC or grep takes to do it alone.
A figure of 1.4x means 1.4 times as long as the floor. The peers are tmux and terminado.
"""
