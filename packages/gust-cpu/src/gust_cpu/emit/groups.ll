; Runs the workgroups from %begin to %end.
define i64 @run(ptr %buffers, ptr %block, ptr %record, ptr %report, i64 %sharing, ptr %shared,
                i64 %begin, i64 %end) $attributes {
entry:
  %fuel = alloca i64
  store i64 $fuel, ptr %fuel
  %private = getelementptr i8, ptr %shared, i64 $shared
  %extent = load <2 x i32>, ptr %block, align 4
  %last = sub <2 x i32> %extent, splat (i32 1)
  %whole = udiv <2 x i32> %last, <i32 $x, i32 $y>
  %counts = add <2 x i32> %whole, splat (i32 1)
  %columns = extractelement <2 x i32> %counts, i32 0
  %rows = extractelement <2 x i32> %counts, i32 1
  br label %group

group:
  %at = phi i64 [%begin, %entry], [%following, %next]
  %number = trunc i64 %at to i32
  %x = urem i32 %number, %columns
  %row = udiv i32 %number, %columns
  %y = urem i32 %row, %rows
  %z = udiv i32 %row, %rows
  %fine = call i1 @workgroup($context, i32 %x, i32 %y, i32 %z)
  br i1 %fine, label %next, label %failed

next:
  %following = add i64 %at, 1
  %more = icmp ult i64 %following, %end
  %fuel.left = load i64, ptr %fuel
  %has.fuel = icmp sgt i64 %fuel.left, 0
  %again = and i1 %more, %has.fuel
  br i1 %again, label %group, label %done

done:
  %undone = sub i64 %end, %following
  ret i64 %undone

failed:
  ret i64 -1
}
