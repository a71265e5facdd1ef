"""Fresh training batches, simulated in torch on the device that trains.

Tensors are shaped (sample, slice, row, column), and a value for each sample (sample, 1, 1, 1).
Nothing here reads a scan: `training.packing` has put what is needed into plain arrays.
"""
