; a.comp:9: remark: moved 'Data' from set 1, binding 2 to set 0, binding 12
;; capability Shader
;; entry point GLCompute @main
;; MemoryModel 0 1
;; ExecutionMode @main LocalSize 4 1 1
;; <3 x i32> <i32 4, i32 1, i32 1> ; BuiltIn WorkgroupSize
%struct.Data = type { [0 x float] } ; Block ; member 0: Offset 0, ArrayStride 4
@global = external addrspace(1) global %struct.Data ; StorageBuffer, Binding 12, DescriptorSet 0
@tile = external addrspace(3) global [0 x float] ; Workgroup, length @SpecConstantOp
@gl_LocalInvocationIndex = external addrspace(4) global i32 ; Input, BuiltIn LocalInvocationIndex

define void @main() {
b0:
  %spec.N = load i32, ptr @N
  %spec..1 = load i1, ptr @SpecConstantOp.1
  br i1 %spec..1, label %b1, label %b6
b1:
  %v2 = load i32, ptr addrspace(4) @gl_LocalInvocationIndex
  %v3 = getelementptr [0 x float], ptr addrspace(3) @tile, i32 0, i32 %v2
  %v4 = load float, ptr addrspace(3) %v3
  %v5 = call float @spirv.GLSL.std.450.Sqrt(float %v4)
  br label %b6
b6:
  %v7 = phi float [ undef, %b0 ], [ %v5, %b1 ]
  %v8 = getelementptr %struct.Data, ptr addrspace(1) @global, i32 0, i32 0, i32 0
  store float %v7, ptr addrspace(1) %v8
  ret void
}
@N = external constant i32 ; SpecConstant 2, SpecId 0
@SpecConstantOp = external constant i32 ; IMul @N 4
@SpecConstantOp.1 = external constant i1 ; UGreaterThan @N 2
