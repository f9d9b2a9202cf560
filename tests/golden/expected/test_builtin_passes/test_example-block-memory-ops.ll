; rectify.cl:6: remark: made a block read, used when the whole subgroup is in range
; rectify.cl:6: remark: made a block write, used when the whole subgroup is in range
define dso_local spir_kernel void @rectify(ptr addrspace(1) noundef readonly align 4 captures(none) %v0, ptr addrspace(1) noundef writeonly align 4 captures(none) %v1, i32 noundef %v2) local_unnamed_addr {
b3:
  %v16 = alloca i32
  store i32 0, ptr addrspace(0) %v16
  %v4 = tail call spir_func i64 @_Z13get_global_idj(i32 noundef 0)
  %v5 = trunc i64 %v4 to i32
  %v6 = icmp sgt i32 %v2, %v5
  %v17 = call spir_func i64 @_Z12get_local_idj(i32 0)
  %v18 = trunc i64 %v17 to i32
  %v19 = and i32 %v18, 31
  %v20 = sub i32 %v5, %v19
  %v21 = add i32 %v20, 31
  %v22 = icmp slt i32 %v20, %v21
  %v23 = icmp sgt i32 %v2, %v20
  %v24 = icmp sgt i32 %v2, %v21
  %v25 = icmp eq i1 %v23, %v24
  %v26 = and i1 %v22, %v25
  %v27 = load i32, ptr addrspace(0) %v16
  %v28 = icmp ne i32 %v27, 0
  %v29 = or i1 %v28, %v26
  %v30 = select i1 %v29, i32 %v27, i32 1
  store i32 %v30, ptr addrspace(0) %v16
  br i1 %v6, label %.lr.ph, label %._crit_edge
._crit_edge:
  %v31 = load i32, ptr addrspace(0) %v16
  %v32 = icmp eq i32 %v31, 1
  %v33 = select i1 %v32, i32 0, i32 %v31
  store i32 %v33, ptr addrspace(0) %v16
  ret void
.lr.ph:
  %.06 = phi i32 [ %v14, %b58 ], [ %v5, %b3 ]
  %v7 = sext i32 %.06 to i64
  %v8 = getelementptr inbounds float, ptr addrspace(1) %v0, i64 %v7
  %v34 = call spir_func i64 @_Z12get_local_idj(i32 0)
  %v35 = trunc i64 %v34 to i32
  %v36 = and i32 %v35, 31
  %v37 = sub i32 %.06, %v36
  %v38 = add i32 %v37, 31
  %v39 = icmp slt i32 %v37, %v38
  %v40 = load i32, ptr addrspace(0) %v16
  %v41 = icmp eq i32 %v40, 0
  %v42 = and i1 %v39, %v41
  br i1 %v42, label %b43, label %b57
b43:
  %v44 = call spir_func i32 @_Z22get_sub_group_local_idv()
  %v45 = zext i32 %v44 to i64
  %v46 = sub i64 0, %v45
  %v47 = getelementptr float, ptr addrspace(1) %v8, i64 %v46
  %v48 = call spir_func i32 @_Z26intel_sub_group_block_readPU3AS1Kj(ptr addrspace(1) %v47)
  %v49 = bitcast i32 %v48 to float
  %v50 = tail call spir_func float @_Z4fmaxff(float noundef %v49, float noundef 0.000000e+00)
  %v51 = getelementptr inbounds float, ptr addrspace(1) %v1, i64 %v7
  %v52 = call spir_func i32 @_Z22get_sub_group_local_idv()
  %v53 = zext i32 %v52 to i64
  %v54 = sub i64 0, %v53
  %v55 = getelementptr float, ptr addrspace(1) %v51, i64 %v54
  %v56 = bitcast float %v50 to i32
  call spir_func void @_Z27intel_sub_group_block_writePU3AS1jj(ptr addrspace(1) %v55, i32 %v56)
  br label %b58
b57:
  %v9 = load float, ptr addrspace(1) %v8, align 4
  %v10 = tail call spir_func float @_Z4fmaxff(float noundef %v9, float noundef 0.000000e+00)
  %v11 = getelementptr inbounds float, ptr addrspace(1) %v1, i64 %v7
  store float %v10, ptr addrspace(1) %v11, align 4
  br label %b58
b58:
  %v12 = tail call spir_func i64 @_Z15get_global_sizej(i32 noundef 0)
  %v13 = trunc i64 %v12 to i32
  %v14 = add i32 %.06, %v13
  %v15 = icmp slt i32 %v14, %v2
  %v59 = call spir_func i64 @_Z12get_local_idj(i32 0)
  %v60 = trunc i64 %v59 to i32
  %v61 = and i32 %v60, 31
  %v62 = sub i32 %v14, %v61
  %v63 = add i32 %v62, 31
  %v64 = icmp slt i32 %v62, %v63
  %v65 = icmp slt i32 %v62, %v2
  %v66 = icmp slt i32 %v63, %v2
  %v67 = icmp eq i1 %v65, %v66
  %v68 = and i1 %v64, %v67
  %v69 = load i32, ptr addrspace(0) %v16
  %v70 = icmp ne i32 %v69, 0
  %v71 = or i1 %v70, %v68
  %v72 = select i1 %v71, i32 %v69, i32 1
  store i32 %v72, ptr addrspace(0) %v16
  br i1 %v15, label %.lr.ph, label %._crit_edge
}
