; a.comp:8: remark: zeroed the workgroup memory of 'main'
; a.comp:6: remark: zeroed 1 local value
;; capability Shader
;; entry point GLCompute @main
;; MemoryModel 0 1
;; ExecutionMode @main LocalSize 4 1 1
;; <3 x i32> <i32 4, i32 1, i32 1> ; BuiltIn WorkgroupSize
%struct.Data = type { [0 x float] } ; Block ; member 0: Offset 0, ArrayStride 4
@global = external addrspace(1) global %struct.Data ; StorageBuffer, Binding 2, DescriptorSet 1
@tile = external addrspace(3) global [0 x float] ; Workgroup, length @SpecConstantOp
@gl_LocalInvocationIndex = external addrspace(4) global i32 ; Input, BuiltIn LocalInvocationIndex
@global.1 = external addrspace(4) global <3 x i32> ; Input, BuiltIn LocalInvocationId

define void @main() {
b0:
  %spec. = load i32, ptr @SpecConstantOp
  %spec.N = load i32, ptr @N
  %spec..1 = load i1, ptr @SpecConstantOp.1
  %x = alloca float
  store float zeroinitializer, ptr addrspace(0) %x
  %v9 = load <3 x i32>, ptr addrspace(4) @global.1
  %v10 = extractelement <3 x i32> %v9, i32 0
  %v11 = load <3 x i32>, ptr addrspace(4) @global.1
  %v12 = extractelement <3 x i32> %v11, i32 1
  %v13 = load <3 x i32>, ptr addrspace(4) @global.1
  %v14 = extractelement <3 x i32> %v13, i32 2
  br i1 1, label %b15, label %b32
b15:
  %v16 = mul i32 %v14, 1
  %v17 = add i32 %v12, %v16
  %v18 = mul i32 %v17, 4
  %v19 = add i32 %v10, %v18
  %v20 = icmp ult i32 %v19, %spec.
  br i1 %v20, label %b21, label %b30
b21:
  br label %b22
b22:
  %v23 = phi i32 [ %v19, %b21 ], [ %v26, %b28 ]
  br label %b24
b24:
  %v25 = getelementptr [0 x float], ptr addrspace(3) @tile, i32 0, i32 %v23
  store float zeroinitializer, ptr addrspace(3) %v25
  %v26 = add i32 %v23, 4
  %v27 = icmp ult i32 %v26, %spec.
  br label %b28
b28:
  br i1 %v27, label %b22, label %b29
b29:
  br label %b31
b30:
  br label %b31
b31:
  br label %b33
b32:
  br label %b33
b33:
  call void @spirv.ControlBarrier(i32 2, i32 2, i32 328)
  br i1 %spec..1, label %b1, label %b6
b1:
  %v2 = load i32, ptr addrspace(4) @gl_LocalInvocationIndex
  %v3 = getelementptr [0 x float], ptr addrspace(3) @tile, i32 0, i32 %v2
  %v4 = load float, ptr addrspace(3) %v3
  %v5 = call float @spirv.GLSL.std.450.Sqrt(float %v4)
  store float %v5, ptr addrspace(0) %x
  br label %b6
b6:
  %v7 = load float, ptr addrspace(0) %x
  %v8 = getelementptr %struct.Data, ptr addrspace(1) @global, i32 0, i32 0, i32 0
  store float %v7, ptr addrspace(1) %v8
  ret void
}
@N = external constant i32 ; SpecConstant 2, SpecId 0
@SpecConstantOp = external constant i32 ; IMul @N 4
@SpecConstantOp.1 = external constant i1 ; UGreaterThan @N 2
