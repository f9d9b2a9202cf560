"""LLVM modules that exercise unusual syntax and GenISA."""

FEATURES = r"""
%pair = type { i32, %"in ner" }
%"in ner" = type <{ i8, [2 x <3 x half>] }>
@table = addrspace(2) constant [2 x i8] c"\22%", align 1

define internal range(i32 0, 9) i32 @"a \22b"(ptr byval(%pair) align 4 %p, i32 signext, ...) #0 !dbg !3 {
  %n = alloca %pair, i32 2, align 8
  %whole = load volatile %pair, ptr %p, align 4, !note !0
  %2 = extractvalue %pair %whole, 1, 1, 0
    #dbg_value(i32 %0, !5, !DIExpression(), !6)
  %3 = fmul nnan contract <3 x half> %2, <half 0xH3C00, half poison, half 0xH7E01>
  %4 = shufflevector <3 x half> %3, <3 x half> splat (half 1.0), <2 x i32> <i32 5, i32 poison>
  %5 = fcmp fast olt float 0x7FF4000000000000, 1.0e+10
  %at = getelementptr inbounds nuw %pair, ptr %n, i64 1, i32 0
  %6 = cmpxchg weak ptr %at, i32 1, i32 %0 syncscope("one") acq_rel monotonic, align 4
  %7 = atomicrmw volatile umax ptr %at, i32 -1 seq_cst, align 4
  fence acquire
  switch i32 %0, label %end [ i32 -1, label %end  i32 2, label %again ], !note !0
again:
  %turn = phi i32 [ 0, %1 ], [ %next, %again ]
  %next = add nuw nsw i32 %turn, ptrtoint (ptr addrspace(2) getelementptr (i8, ptr addrspace(2) @table, i64 1) to i32)
  %8 = tail call noundef i32 (ptr, ...) %p(ptr nonnull @"a \22b", double -0.0) #0, !dbg !6
  call void asm sideeffect "nop", ""()
  br i1 %5, label %again, label %end
end:
  %result = phi i32 [ 1, %1 ], [ 1, %1 ], [ %next, %again ]
  ret i32 %result
}
attributes #0 = { nounwind "key"="value" }
!llvm.dbg.cu = !{!1}
!llvm.module.flags = !{!7}
!0 = !{!"kept"}
!1 = distinct !DICompileUnit(language: DW_LANG_C, file: !2, emissionKind: FullDebug)
!2 = !DIFile(filename: "k.c", directory: ".")
!3 = distinct !DISubprogram(name: "f", file: !2, line: 1, type: !4, spFlags: DISPFlagDefinition, unit: !1)
!4 = !DISubroutineType(types: !{})
!5 = !DILocalVariable(name: "x", scope: !3)
!6 = !DILocation(line: 7, scope: !3)
!7 = !{i32 2, !"Debug Info Version", i32 3}
"""  # noqa: E501
GENISA = """
define void @main(float addrspace(1)* %out, i8 addrspace(196608)* %texture) {
  %id = call i32 @llvm.genx.GenISA.DCL.SystemValue.i32(i32 18)
  %u = uitofp i32 %id to float
  %v = call float @llvm.sin.f32(float %u)
  %w = call float @llvm.maxnum.f32(float %v, float 0.0)
  %texel = call <4 x float> @llvm.genx.GenISA.sampleLptr.v4f32.f32.p196608i8(float 1.0, float %u,
    float %v, float %w, float 0.0, i8* undef, i8 addrspace(196608)* %texture, i8* null,
    i32 0, i32 0, i32 0)
  call void @llvm.genx.GenISA.threadgroupbarrier()
  store float %w, float addrspace(1)* %out
  ret void
}
declare i32 @llvm.genx.GenISA.DCL.SystemValue.i32(i32)
declare <4 x float> @llvm.genx.GenISA.sampleLptr.v4f32.f32.p196608i8(float, float, float, float,
  float, i8*, i8 addrspace(196608)*, i8*, i32, i32, i32)
declare void @llvm.genx.GenISA.threadgroupbarrier()
declare float @llvm.sin.f32(float)
declare float @llvm.maxnum.f32(float, float)
!igc.functions = !{}
"""
