; prefix_sum.comp:15: remark: only some work-items may reach this barrier and 1 more; predicated the early returns, so that every work-item reaches each barrier
;; capability Shader
;; entry point GLCompute @main
;; MemoryModel 0 1
;; ExecutionMode @main LocalSize 64 1 1
;; <3 x i32> <i32 64, i32 1, i32 1> ; BuiltIn WorkgroupSize
%struct.Values = type { [0 x i32] } ; Block ; member 0: Offset 0, ArrayStride 4
%struct.Push = type { i32 } ; Block ; member 0: Offset 0
@global = external addrspace(1) global %struct.Values ; StorageBuffer, Binding 0, DescriptorSet 0
@global.1 = external addrspace(2) global %struct.Push ; PushConstant
@sums = external addrspace(3) global [64 x i32] ; Workgroup
@gl_GlobalInvocationID = external addrspace(4) global <3 x i32> ; Input, BuiltIn GlobalInvocationId
@gl_LocalInvocationID = external addrspace(4) global <3 x i32> ; Input, BuiltIn LocalInvocationId

define void @main() {
b0:
  %v31 = alloca i32
  %v32 = alloca i32
  %v33 = alloca i1
  store i1 1, ptr addrspace(0) %v33
  switch i32 0, label %b1 [  ]
b1:
  %v2 = getelementptr <3 x i32>, ptr addrspace(4) @gl_GlobalInvocationID, i32 0, i32 0
  %v3 = load i32, ptr addrspace(4) %v2
  %v4 = getelementptr <3 x i32>, ptr addrspace(4) @gl_LocalInvocationID, i32 0, i32 0
  %v5 = load i32, ptr addrspace(4) %v4
  %v6 = getelementptr %struct.Push, ptr addrspace(2) @global.1, i32 0, i32 0
  %v7 = load i32, ptr addrspace(2) %v6
  %v8 = icmp uge i32 %v3, %v7
  %v34 = load <3 x i32>, ptr addrspace(4) @gl_LocalInvocationID
  %v35 = extractelement <3 x i32> %v34, i32 0
  %v36 = sub i32 %v3, %v35
  %v37 = icmp ult i32 %v36, %v7
  %v38 = xor i1 %v37, 1
  %v39 = icmp ult i32 %v36, 4294901760
  %v40 = and i1 %v38, %v39
  %v41 = load i1, ptr addrspace(0) %v33
  %v42 = select i1 %v41, i1 %v8, i1 0
  br i1 %v42, label %b44, label %b43
b43:
  br label %b45
b44:
  store i1 0, ptr addrspace(0) %v33
  br label %b45
b45:
  br i1 %v40, label %b47, label %b46
b46:
  br label %b48
b47:
  ret void
b48:
  %v49 = load i1, ptr addrspace(0) %v33
  br i1 %v49, label %b51, label %b50
b50:
  br label %b52
b51:
  %v11 = getelementptr %struct.Values, ptr addrspace(1) @global, i32 0, i32 0, i32 %v3
  %v12 = load i32, ptr addrspace(1) %v11
  store i32 %v12, ptr addrspace(0) %v32
  br label %b52
b52:
  br label %b13
b13:
  %v15 = phi i32 [ 1, %b52 ], [ %v28, %b69 ]
  %v53 = load i32, ptr addrspace(0) %v32
  br label %b54
b54:
  %v16 = icmp ult i32 %v15, 64
  br i1 %v16, label %b55, label %b70
b55:
  %v56 = load i1, ptr addrspace(0) %v33
  br i1 %v56, label %b58, label %b57
b57:
  br label %b59
b58:
  %v18 = getelementptr [64 x i32], ptr addrspace(3) @sums, i32 0, i32 %v5
  store i32 %v53, ptr addrspace(3) %v18
  br label %b59
b59:
  call void @spirv.ControlBarrier(i32 2, i32 2, i32 264)
  %v60 = load i1, ptr addrspace(0) %v33
  br i1 %v60, label %b62, label %b61
b61:
  br label %b63
b62:
  %v19 = icmp uge i32 %v5, %v15
  br i1 %v19, label %b20, label %b25
b20:
  %v21 = sub i32 %v5, %v15
  %v22 = getelementptr [64 x i32], ptr addrspace(3) @sums, i32 0, i32 %v21
  %v23 = load i32, ptr addrspace(3) %v22
  %v24 = add i32 %v53, %v23
  br label %b25
b25:
  %v26 = phi i32 [ %v53, %b62 ], [ %v24, %b20 ]
  store i32 %v26, ptr addrspace(0) %v31
  br label %b63
b63:
  call void @spirv.ControlBarrier(i32 2, i32 2, i32 264)
  br label %b64
b64:
  %v28 = mul i32 %v15, 2
  %v65 = load i1, ptr addrspace(0) %v33
  br i1 %v65, label %b67, label %b66
b66:
  br label %b69
b67:
  %v68 = load i32, ptr addrspace(0) %v31
  store i32 %v68, ptr addrspace(0) %v32
  br label %b69
b69:
  br label %b13
b70:
  %v71 = load i1, ptr addrspace(0) %v33
  br i1 %v71, label %b73, label %b72
b72:
  br label %b75
b73:
  %v74 = getelementptr %struct.Values, ptr addrspace(1) @global, i32 0, i32 0, i32 %v3
  store i32 %v53, ptr addrspace(1) %v74
  br label %b75
b75:
  br label %b30
b30:
  ret void
}
