; a.comp:7: remark: only some work-items may reach this barrier; converted to a state machine, adding 8 bytes of shared memory
;; capability Shader
;; entry point GLCompute @main
;; MemoryModel 0 1
;; ExecutionMode @main LocalSize 32 1 1
;; <3 x i32> <i32 32, i32 1, i32 1> ; BuiltIn WorkgroupSize
%struct.Values = type { [0 x i32] } ; Block ; member 0: Offset 0, ArrayStride 4
@global = external addrspace(1) global %struct.Values ; StorageBuffer, Binding 0, DescriptorSet 0
@gl_LocalInvocationID = external addrspace(4) global <3 x i32> ; Input, BuiltIn LocalInvocationId
@global.1 = external addrspace(3) global [2 x i32] ; Workgroup

define void @main() {
b0:
  %v12 = alloca i32
  %v13 = alloca i32
  %v14 = alloca i32
  store i32 0, ptr addrspace(0) %v14
  store i32 1, ptr addrspace(0) %v12
  %v15 = getelementptr [2 x i32], ptr addrspace(3) @global.1, i32 0, i32 0
  call void @spirv.AtomicStore(ptr addrspace(3) %v15, i32 2, i32 0, i32 0)
  br label %b16
b16:
  %v17 = phi i32 [ 1, %b0 ], [ %v62, %b63 ]
  br label %b18
b18:
  %v19 = load i32, ptr addrspace(0) %v12
  %v20 = icmp eq i32 %v19, 0
  br i1 %v20, label %b22, label %b21
b21:
  br label %b24
b22:
  %v23 = load i32, ptr addrspace(0) %v13
  %v10 = add i32 %v23, 1
  store i32 %v10, ptr addrspace(0) %v14
  store i32 1, ptr addrspace(0) %v12
  br label %b24
b24:
  %v25 = load i32, ptr addrspace(0) %v12
  %v26 = icmp eq i32 %v25, 1
  br i1 %v26, label %b28, label %b27
b27:
  br label %b30
b28:
  %v29 = load i32, ptr addrspace(0) %v14
  store i32 %v29, ptr addrspace(0) %v13
  store i32 2, ptr addrspace(0) %v12
  br label %b30
b30:
  %v31 = load i32, ptr addrspace(0) %v12
  %v32 = icmp eq i32 %v31, 2
  br i1 %v32, label %b34, label %b33
b33:
  br label %b37
b34:
  %v3 = getelementptr <3 x i32>, ptr addrspace(4) @gl_LocalInvocationID, i32 0, i32 0
  %v4 = load i32, ptr addrspace(4) %v3
  %v35 = load i32, ptr addrspace(0) %v13
  %v5 = icmp ult i32 %v35, %v4
  %v36 = select i1 %v5, i32 3, i32 4
  store i32 %v36, ptr addrspace(0) %v12
  br label %b37
b37:
  %v38 = load i32, ptr addrspace(0) %v12
  %v39 = icmp eq i32 %v38, 3
  br i1 %v39, label %b41, label %b40
b40:
  br label %b43
b41:
  %v42 = load i32, ptr addrspace(0) %v13
  %v7 = getelementptr %struct.Values, ptr addrspace(1) @global, i32 0, i32 0, i32 %v42
  %v8 = load i32, ptr addrspace(1) %v7
  %v9 = add i32 %v8, 1
  store i32 %v9, ptr addrspace(1) %v7
  store i32 6, ptr addrspace(0) %v12
  br label %b43
b43:
  %v44 = load i32, ptr addrspace(0) %v12
  %v45 = icmp eq i32 %v44, 4
  br i1 %v45, label %b47, label %b46
b46:
  br label %b48
b47:
  store i32 5, ptr addrspace(0) %v12
  br label %b48
b48:
  %v49 = load i32, ptr addrspace(0) %v12
  %v50 = icmp ugt i32 %v49, 5
  %v51 = sub i32 %v49, 6
  %v52 = select i1 %v50, i32 %v51, i32 %v49
  store i32 %v52, ptr addrspace(0) %v12
  %v53 = and i32 %v17, 1
  %v54 = getelementptr [2 x i32], ptr addrspace(3) @global.1, i32 0, i32 %v53
  %v55 = icmp eq i32 %v17, 1
  %v56 = or i1 %v50, %v55
  br i1 %v56, label %b58, label %b57
b57:
  br label %b59
b58:
  call void @spirv.AtomicStore(ptr addrspace(3) %v54, i32 2, i32 0, i32 %v17)
  br label %b59
b59:
  call void @spirv.ControlBarrier(i32 2, i32 2, i32 264)
  %v60 = load i32, ptr addrspace(3) %v54
  %v61 = icmp eq i32 %v60, %v17
  %v62 = add i32 %v17, 1
  br label %b63
b63:
  br i1 %v61, label %b16, label %b64
b64:
  ret void
}
