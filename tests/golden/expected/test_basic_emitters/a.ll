; ModuleID = '<string>'
source_filename = "<string>"
target triple = "spirv-unknown-vulkan"

%struct.anon = type { <3 x float>, float }

@global = external addrspace(4) global <2 x float>
@global.1 = external addrspace(4) global <4 x float>
@global.2 = external addrspace(2) global target("spirv.SampledImage")
@global.3 = external addrspace(2) global %struct.anon

define void @main() {
  %1 = load target("spirv.SampledImage"), ptr addrspace(2) @global.2, align 8
  %2 = load <2 x float>, ptr addrspace(4) @global, align 8
  %3 = call <4 x float> @spirv.ImageSampleImplicitLod(target("spirv.SampledImage") %1, <2 x float> %2)
  %4 = getelementptr %struct.anon, ptr addrspace(2) @global.3, i32 0, i32 0
  %5 = load <3 x float>, ptr addrspace(2) %4, align 16
  %6 = getelementptr %struct.anon, ptr addrspace(2) @global.3, i32 0, i32 1
  %7 = load float, ptr addrspace(2) %6, align 4
  %8 = extractelement <3 x float> %5, i32 0
  %9 = extractelement <3 x float> %5, i32 1
  %10 = extractelement <3 x float> %5, i32 2
  %11 = call <4 x float> @spirv.CompositeConstruct(float %8, float %9, float %10, float %7)
  %12 = fmul contract <4 x float> %3, %11
  store <4 x float> %12, ptr addrspace(4) @global.1, align 16
  ret void
}

declare <4 x float> @spirv.ImageSampleImplicitLod(target("spirv.SampledImage"), <2 x float>)

declare <4 x float> @spirv.CompositeConstruct(float, float, float, float)
