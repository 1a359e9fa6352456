; Runs a workgroup that has no barrier, one gang after another. Gives false after a failure.
define internal i1 @workgroup($context, i32 %x, i32 %y, i32 %z) $attributes {
entry:
  br label %gang

gang:
  %n = phi i32 [0, %entry], [%following, %gang]
  call void @gang($context, i32 %x, i32 %y, i32 %z, i32 %n)
  %site = load i32, ptr %record
  %fine = icmp eq i32 %site, 0
  %following = add i32 %n, 1
  %more = icmp ult i32 %following, $gangs
  %again = and i1 %fine, %more
  br i1 %again, label %gang, label %done, !llvm.loop !0

done:
  ret i1 %fine
}
