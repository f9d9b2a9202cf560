; rectify.cl:6: remark: made the operands of max quiet
define dso_local spir_kernel void @rectify(ptr addrspace(1) noundef readonly align 4 captures(none) %v0, ptr addrspace(1) noundef writeonly align 4 captures(none) %v1, i32 noundef %v2) local_unnamed_addr {
b3:
  %v4 = tail call spir_func i64 @_Z13get_global_idj(i32 noundef 0)
  %v5 = trunc i64 %v4 to i32
  %v6 = icmp sgt i32 %v2, %v5
  br i1 %v6, label %.lr.ph, label %._crit_edge
._crit_edge:
  ret void
.lr.ph:
  %.06 = phi i32 [ %v14, %.lr.ph ], [ %v5, %b3 ]
  %v7 = sext i32 %.06 to i64
  %v8 = getelementptr inbounds float, ptr addrspace(1) %v0, i64 %v7
  %v9 = load float, ptr addrspace(1) %v8, align 4
  %v16 = call float @llvm.canonicalize.f32(float %v9)
  %v10 = tail call spir_func float @_Z4fmaxff(float noundef %v16, float noundef 0.000000e+00)
  %v11 = getelementptr inbounds float, ptr addrspace(1) %v1, i64 %v7
  store float %v10, ptr addrspace(1) %v11, align 4
  %v12 = tail call spir_func i64 @_Z15get_global_sizej(i32 noundef 0)
  %v13 = trunc i64 %v12 to i32
  %v14 = add i32 %.06, %v13
  %v15 = icmp slt i32 %v14, %v2
  br i1 %v15, label %.lr.ph, label %._crit_edge
}
