// block-memory-ops: adjacent work-items access adjacent floats.
// quiet-min-max: a loaded value may be a signaling NaN.
__attribute__((reqd_work_group_size(64, 1, 1)))
kernel void rectify(global const float *in, global float *out, int count) {
    for (int i = get_global_id(0); i < count; i += get_global_size(0))
        out[i] = fmax(in[i], 0.0f);
}
