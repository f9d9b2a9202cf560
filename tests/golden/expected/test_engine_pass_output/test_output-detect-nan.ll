; a.comp:8: remark: checks 2 results for NaN
;; capability Shader
;; entry point GLCompute @main
;; MemoryModel 0 1
;; ExecutionMode @main LocalSize 4 1 1
;; <3 x i32> <i32 4, i32 1, i32 1> ; BuiltIn WorkgroupSize
%struct.Data = type { [0 x float] } ; Block ; member 0: Offset 0, ArrayStride 4
%struct.nan_log = type { i32, [4 x <4 x i32>] } ; Block ; member 0: Offset 0 ; member 1: Offset 16, ArrayStride 16
@global = external addrspace(1) global %struct.Data ; StorageBuffer, Binding 2, DescriptorSet 1
@tile = external addrspace(3) global [0 x float] ; Workgroup, length @SpecConstantOp
@gl_LocalInvocationIndex = external addrspace(4) global i32 ; Input, BuiltIn LocalInvocationIndex
@nan_log = external addrspace(1) global %struct.nan_log ; StorageBuffer, DescriptorSet 0, Binding 31
@global.1 = external addrspace(4) global <3 x i32> ; Input, BuiltIn GlobalInvocationId
@global.2 = internal addrspace(0) global <2 x i32> zeroinitializer ; Private

define void @main() {
b0:
  %spec.N = load i32, ptr @N
  %spec..1 = load i1, ptr @SpecConstantOp.1
  br i1 %spec..1, label %b1, label %b6
b1:
  %v2 = load i32, ptr addrspace(4) @gl_LocalInvocationIndex
  %v3 = getelementptr [0 x float], ptr addrspace(3) @tile, i32 0, i32 %v2
  %v4 = load float, ptr addrspace(3) %v3
  %v9 = bitcast float %v4 to i32
  %v10 = and i32 %v9, 2147483647
  %v11 = icmp ugt i32 %v10, 2139095040
  %v12 = load <2 x i32>, ptr addrspace(0) @global.2
  %v13 = extractelement <2 x i32> %v12, i32 0
  %v14 = icmp eq i32 %v13, 0
  %v15 = and i1 %v11, %v14
  %v16 = call <2 x i1> @spirv.CompositeConstruct(i1 %v15, i1 %v15)
  %v17 = select <2 x i1> %v16, <2 x i32> <i32 3872742431, i32 8>, <2 x i32> %v12
  store <2 x i32> %v17, ptr addrspace(0) @global.2
  %v5 = call float @spirv.GLSL.std.450.Sqrt(float %v4)
  %v18 = bitcast float %v5 to i32
  %v19 = and i32 %v18, 2147483647
  %v20 = icmp ugt i32 %v19, 2139095040
  %v21 = load <2 x i32>, ptr addrspace(0) @global.2
  %v22 = extractelement <2 x i32> %v21, i32 0
  %v23 = icmp eq i32 %v22, 0
  %v24 = and i1 %v20, %v23
  %v25 = call <2 x i1> @spirv.CompositeConstruct(i1 %v24, i1 %v24)
  %v26 = select <2 x i1> %v25, <2 x i32> <i32 3872742431, i32 8>, <2 x i32> %v21
  store <2 x i32> %v26, ptr addrspace(0) @global.2
  br label %b6
b6:
  %v7 = phi float [ undef, %b0 ], [ %v5, %b1 ]
  %v8 = getelementptr %struct.Data, ptr addrspace(1) @global, i32 0, i32 0, i32 0
  store float %v7, ptr addrspace(1) %v8
  %v27 = load <2 x i32>, ptr addrspace(0) @global.2
  %v28 = extractelement <2 x i32> %v27, i32 0
  %v29 = icmp ne i32 %v28, 0
  br i1 %v29, label %b30, label %b43
b30:
  %v31 = getelementptr %struct.nan_log, ptr addrspace(1) @nan_log, i32 0, i32 0
  %v32 = call i32 @spirv.AtomicIAdd(ptr addrspace(1) %v31, i32 1, i32 0, i32 1)
  %v33 = icmp ult i32 %v32, 4
  br i1 %v33, label %b34, label %b41
b34:
  %v35 = load <3 x i32>, ptr addrspace(4) @global.1
  %v36 = extractelement <3 x i32> %v35, i32 0
  %v37 = load <3 x i32>, ptr addrspace(4) @global.1
  %v38 = extractelement <3 x i32> %v37, i32 1
  %v39 = call <4 x i32> @spirv.CompositeConstruct.1(<2 x i32> %v27, i32 %v36, i32 %v38)
  %v40 = getelementptr %struct.nan_log, ptr addrspace(1) @nan_log, i32 0, i32 1, i32 %v32
  store <4 x i32> %v39, ptr addrspace(1) %v40
  br label %b42
b41:
  br label %b42
b42:
  br label %b44
b43:
  br label %b44
b44:
  ret void
}
@N = external constant i32 ; SpecConstant 2, SpecId 0
@SpecConstantOp = external constant i32 ; IMul @N 4
@SpecConstantOp.1 = external constant i1 ; UGreaterThan @N 2
