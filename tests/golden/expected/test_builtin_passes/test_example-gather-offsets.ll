; outline.frag:9: remark: moved this gather's offsets into its coordinates
;; capability Shader
;; capability ImageGatherExtended
;; entry point Fragment @main
;; MemoryModel 0 1
;; ExecutionMode @main OriginUpperLeft
%struct.Push = type { <2 x i32> } ; Block ; member 0: Offset 0
@depths = external addrspace(2) global target("spirv.SampledImage") ; UniformConstant, SampledImage Image f32 2D 0 0 0 1 Unknown, Binding 0, DescriptorSet 0
@global = external addrspace(2) global %struct.Push ; PushConstant
@uv = external addrspace(4) global <2 x float> ; Input, Location 0
@edge = external addrspace(4) global float ; Output, Location 0

define void @main() {
b0:
  %v1 = load target("spirv.SampledImage"), ptr addrspace(2) @depths
  %v2 = load <2 x float>, ptr addrspace(4) @uv
  %v3 = call <4 x float> @spirv.ImageGather(target("spirv.SampledImage") %v1, <2 x float> %v2, i32 0)
  %v4 = load target("spirv.SampledImage"), ptr addrspace(2) @depths
  %v5 = getelementptr %struct.Push, ptr addrspace(2) @global, i32 0, i32 0
  %v6 = load <2 x i32>, ptr addrspace(2) %v5
  %v9 = call target("spirv.Image") @spirv.Image(target("spirv.SampledImage") %v4)
  %v10 = call <2 x i32> @spirv.ImageQuerySizeLod(target("spirv.Image") %v9, i32 0)
  %v11 = extractelement <2 x i32> %v6, i32 0
  %v12 = extractelement <2 x float> %v2, i32 0
  %v13 = extractelement <2 x i32> %v6, i32 1
  %v14 = extractelement <2 x float> %v2, i32 1
  %v15 = extractelement <2 x i32> %v10, i32 0
  %v16 = sitofp i32 %v15 to float
  %v17 = fmul float %v12, %v16
  %v18 = fsub float %v17, 0.5
  %v19 = call float @spirv.GLSL.std.450.Floor(float %v18)
  %v20 = add i32 %v11, 1
  %v21 = sitofp i32 %v20 to float
  %v22 = fadd float %v19, %v21
  %v23 = fdiv float %v22, %v16
  %v24 = extractelement <2 x i32> %v10, i32 1
  %v25 = sitofp i32 %v24 to float
  %v26 = fmul float %v14, %v25
  %v27 = fsub float %v26, 0.5
  %v28 = call float @spirv.GLSL.std.450.Floor(float %v27)
  %v29 = add i32 %v13, 1
  %v30 = sitofp i32 %v29 to float
  %v31 = fadd float %v28, %v30
  %v32 = fdiv float %v31, %v25
  %v33 = call <2 x float> @spirv.CompositeConstruct(float %v23, float %v32)
  %v7 = call <4 x float> @spirv.ImageGather(target("spirv.SampledImage") %v4, <2 x float> %v33, i32 0)
  %v8 = call float @spirv.GLSL.std.450.Distance(<4 x float> %v3, <4 x float> %v7)
  store float %v8, ptr addrspace(4) @edge
  ret void
}
