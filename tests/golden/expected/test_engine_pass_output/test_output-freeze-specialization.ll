; a.comp:0: remark: froze 'N' (id 0) at 3
;; capability Shader
;; entry point GLCompute @main
;; MemoryModel 0 1
;; ExecutionMode @main LocalSize 4 1 1
;; <3 x i32> <i32 4, i32 1, i32 1> ; BuiltIn WorkgroupSize
%struct.Data = type { [0 x float] } ; Block ; member 0: Offset 0, ArrayStride 4
@global = external addrspace(1) global %struct.Data ; StorageBuffer, Binding 2, DescriptorSet 1
@tile = external addrspace(3) global [12 x float] ; Workgroup
@gl_LocalInvocationIndex = external addrspace(4) global i32 ; Input, BuiltIn LocalInvocationIndex

define void @main() {
b0:
  %x = alloca float
  br i1 1, label %b1, label %b6
b1:
  %v2 = load i32, ptr addrspace(4) @gl_LocalInvocationIndex
  %v3 = getelementptr [12 x float], ptr addrspace(3) @tile, i32 0, i32 %v2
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
