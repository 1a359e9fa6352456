; Runs the invocations from %begin to %end, row by row, in whole gangs. The general code, @partial, runs
; the gangs that retreat and what is left of each row. If invocations may run twice, a last whole gang that
; overlaps the one before takes most such rests.
define i64 @run(ptr %buffers, ptr align 4 dereferenceable($block_bytes) %block, ptr noalias %record,
                ptr %report, i64 %sharing, ptr %shared, i64 %begin, i64 %end) $attributes {
entry:
  %fuel = alloca i64
  store i64 $fuel, ptr %fuel
  %private = getelementptr i8, ptr %shared, i64 $shared
  %columns.32 = load i32, ptr %block
  %rows.at = getelementptr i32, ptr %block, i32 1
  %rows = load i32, ptr %rows.at
  %columns = zext i32 %columns.32 to i64
  %first.row.64 = udiv i64 %begin, %columns
  %first.column = urem i64 %begin, %columns
  %first.row = trunc i64 %first.row.64 to i32
  %first.y = urem i32 %first.row, %rows
  %first.z = udiv i32 %first.row, %rows
  %count = sub i64 %end, %begin
  br label %row

row:
  %left = phi i64 [%count, %entry], [%left.next, %row.end]
  %column = phi i64 [%first.column, %entry], [0, %row.end]
  %y = phi i32 [%first.y, %entry], [%y.next, %row.end]
  %z = phi i32 [%first.z, %entry], [%z.next, %row.end]
  %room = sub i64 %columns, %column
  %short = icmp ult i64 %left, %room
  %length = select i1 %short, i64 %left, i64 %room
  %stop = add i64 %column, %length
  br label %choose

choose:
  %from = phi i64 [%column, %row], [%until, %whole], [%limit, %partial.next]
  %fresh = phi i1 [true, %row], [true, %whole], [false, %partial.next]
  %ahead = sub i64 %stop, %from
  %fuel.left = load i64, ptr %fuel
  %has.fuel = icmp sgt i64 %fuel.left, 0
  br i1 %has.fuel, label %go.on, label %pause

pause:
  %later.rows = sub i64 %left, %length
  %undone = add i64 %later.rows, %ahead
  ret i64 %undone

go.on:
  %any.whole = icmp sge i64 %ahead, $width
  br i1 %any.whole, label %measure, label %back

back:
  %last.gang = sub i64 %stop, $width
  %is.inside = icmp sge i64 %last.gang, %column
  %is.long = icmp sgt i64 %ahead, $longest_rest
  %backs.up = and i1 %is.inside, %is.long
  br i1 %backs.up, label %measure, label %rest

measure:
  %start = phi i64 [%from, %go.on], [%last.gang, %back]
  %from.x = trunc i64 %start to i32
  %reach = sub i64 %stop, %start
  %gangs.64 = udiv i64 %reach, $width
  %gangs = trunc i64 %gangs.64 to i32
  %span = call i32 @span($context, i32 %from.x, i32 %y, i32 %z, i32 %gangs)
  %covered = mul nuw nsw i32 %span, $width
  %covered.64 = zext i32 %covered to i64
  %until = add nuw nsw i64 %start, %covered.64
  %any.passed = icmp ne i32 %span, 0
  br i1 %any.passed, label %whole, label %stopped

whole:
  %ran = call i1 @whole($context, i32 %from.x, i32 %y, i32 %z, i32 %covered)
  br i1 %ran, label %choose, label %stopped, !prof !{!"branch_weights", i32 50, i32 1}, !llvm.loop !0

stopped:
  %site = load i32, ptr %record
  %retreated = icmp eq i32 %site, 0
  ; An edge may lie within the first register. After a second retreat in a row, the whole gang is given up.
  %given.up = select i1 %fresh, i64 $lanes, i64 $width
  %past = add i64 %from, %given.up
  %resume = select i1 %any.whole, i64 %past, i64 %stop
  br i1 %retreated, label %partial, label %failed

rest:
  %any.rest = icmp slt i64 %from, %stop
  br i1 %any.rest, label %partial, label %row.end

partial:
  %part = phi i64 [%from, %rest], [%from, %stopped], [%part.next, %partial.next]
  %limit = phi i64 [%stop, %rest], [%resume, %stopped], [%limit, %partial.next]
  %part.x = trunc i64 %part to i32
  %n.64 = sub i64 %limit, %part
  %n = trunc i64 %n.64 to i32
  %fine = call i1 @partial($context, i32 %part.x, i32 %y, i32 %z, i32 %n)
  br i1 %fine, label %partial.next, label %failed

partial.next:
  %part.next = add i64 %part, $lanes
  %more = icmp slt i64 %part.next, %limit
  br i1 %more, label %partial, label %choose, !llvm.loop !0

row.end:
  %left.next = sub i64 %left, %length
  %below = add i32 %y, 1
  %wraps = icmp eq i32 %below, %rows
  %y.next = select i1 %wraps, i32 0, i32 %below
  %carry = zext i1 %wraps to i32
  %z.next = add i32 %z, %carry
  %finished = icmp eq i64 %left.next, 0
  br i1 %finished, label %done, label %row

done:
  ret i64 0

failed:
  ret i64 -1
}
