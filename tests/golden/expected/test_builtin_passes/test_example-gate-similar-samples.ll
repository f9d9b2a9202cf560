; motion_blur.frag:12: remark: skips this sample when a previous sample has its coordinates
;; capability Shader
;; entry point Fragment @main
;; MemoryModel 0 1
;; ExecutionMode @main OriginUpperLeft
@scene = external addrspace(2) global target("spirv.SampledImage") ; UniformConstant, SampledImage Image f32 2D 0 0 0 1 Unknown, Binding 0, DescriptorSet 0
@motions = external addrspace(2) global target("spirv.SampledImage") ; UniformConstant, SampledImage Image f32 2D 0 0 0 1 Unknown, Binding 1, DescriptorSet 0
@uv = external addrspace(4) global <2 x float> ; Input, Location 0
@color = external addrspace(4) global <4 x float> ; Output, Location 0

define void @main() {
b0:
  %v1 = load target("spirv.SampledImage"), ptr addrspace(2) @motions
  %v2 = load <2 x float>, ptr addrspace(4) @uv
  %v3 = call <4 x float> @spirv.ImageSampleImplicitLod(target("spirv.SampledImage") %v1, <2 x float> %v2)
  %v4 = shufflevector <4 x float> %v3, <4 x float> %v3, <2 x i32> <i32 0, i32 1>
  %v5 = load target("spirv.SampledImage"), ptr addrspace(2) @scene
  %v6 = call <4 x float> @spirv.ImageSampleImplicitLod(target("spirv.SampledImage") %v5, <2 x float> %v2)
  br label %b7
b7:
  %v8 = phi <4 x float> [ %v6, %b0 ], [ %v18, %b38 ]
  %v9 = phi i32 [ 1, %b0 ], [ %v19, %b38 ]
  %v10 = icmp slt i32 %v9, 8
  br i1 %v10, label %b11, label %b20
b11:
  %v12 = load target("spirv.SampledImage"), ptr addrspace(2) @scene
  %v13 = sitofp i32 %v9 to float
  %v14 = fmul contract float %v13, 0.1428571492433548
  %v15 = call <2 x float> @spirv.VectorTimesScalar(<2 x float> %v4, float %v14)
  %v16 = fadd contract <2 x float> %v2, %v15
  %v22 = bitcast <2 x float> %v16 to <2 x i32>
  %v23 = bitcast <2 x float> %v2 to <2 x i32>
  %v24 = icmp ne <2 x i32> %v22, %v23
  %v25 = extractelement <2 x i1> %v24, i32 0
  %v26 = extractelement <2 x i1> %v24, i32 1
  %v27 = or i1 %v25, %v26
  %v28 = select i1 %v27, float 1.0, float 0.0
  %v29 = call float @spirv.DPdxFine(float %v28)
  %v30 = call float @spirv.GLSL.std.450.FAbs(float %v29)
  %v31 = fadd float %v28, %v30
  %v32 = call float @spirv.DPdyFine(float %v31)
  %v33 = call float @spirv.GLSL.std.450.FAbs(float %v32)
  %v34 = fadd float %v31, %v33
  %v35 = fcmp une float %v34, 0.0
  br i1 %v35, label %b36, label %b37
b36:
  %v17 = call <4 x float> @spirv.ImageSampleImplicitLod(target("spirv.SampledImage") %v12, <2 x float> %v16)
  br label %b38
b37:
  br label %b38
b38:
  %v39 = phi <4 x float> [ %v17, %b36 ], [ %v6, %b37 ]
  %v18 = fadd contract <4 x float> %v8, %v39
  %v19 = add i32 %v9, 1
  br label %b7
b20:
  %v21 = fmul contract <4 x float> %v8, <float 0.125, float 0.125, float 0.125, float 0.125>
  store <4 x float> %v21, ptr addrspace(4) @color
  ret void
}
