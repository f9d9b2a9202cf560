;; capability Shader
;; entry point GLCompute @main
;; MemoryModel 0 1
;; ExecutionMode @main LocalSize 64 1 1
;; <3 x i32> <i32 64, i32 1, i32 1> ; BuiltIn WorkgroupSize
%struct.Heights = type { [0 x float] } ; Block ; member 0: Offset 0, ArrayStride 4
%struct.Push = type { float } ; Block ; member 0: Offset 0
@global = external addrspace(1) global %struct.Heights ; StorageBuffer, Binding 0, DescriptorSet 0
@global.1 = external addrspace(2) global %struct.Push ; PushConstant
@gl_GlobalInvocationID = external addrspace(4) global <3 x i32> ; Input, BuiltIn GlobalInvocationId

define void @main() {
b0:
  %v1 = getelementptr <3 x i32>, ptr addrspace(4) @gl_GlobalInvocationID, i32 0, i32 0
  %v2 = load i32, ptr addrspace(4) %v1
  %v3 = getelementptr %struct.Push, ptr addrspace(2) @global.1, i32 0, i32 0
  %v4 = load float, ptr addrspace(2) %v3
  %v5 = fmul contract float 3.0, %v4
  %v6 = uitofp i32 %v2 to float
  %v7 = fmul contract float 0.10000000149011612, %v6
  %v8 = fadd contract float %v5, %v7
  %v9 = call float @spirv.GLSL.std.450.Sin(float %v8)
  %v10 = getelementptr %struct.Heights, ptr addrspace(1) @global, i32 0, i32 0, i32 %v2
  store float %v9, ptr addrspace(1) %v10
  ret void
}
