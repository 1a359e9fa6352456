; The threads' side of the pool. It never needs the GIL. pool.py has the same two structures.
; Job: stop, parts, chunk, run, buffers, block, records, record bytes, report, sharing, scratch, scratch bytes,
; part size, cursors.
%Job = type { i64, i64, i64, ptr, ptr, ptr, ptr, i64, ptr, i64, ptr, i64, i64, ptr }
; Seat: state, job, alarm. A seat's state is idle (0), asleep (1), offered (2), working (3) or closed (4).
%Seat = type { i64, ptr, ptr, [13 x i64] }

declare i64 @llvm.umin.i64(i64, i64)

; Runs up to %limit chunks, from this thread's own part and then from the others. Gives 1 if there may be more.
define i64 @work(ptr %job, i64 %thread, i64 %limit) nounwind {
entry:
  %fields = load %Job, ptr %job
  %run = extractvalue %Job %fields, 3
  %all.buffers = extractvalue %Job %fields, 4
  %block = extractvalue %Job %fields, 5
  %records = extractvalue %Job %fields, 6
  %record.bytes = extractvalue %Job %fields, 7
  %report = extractvalue %Job %fields, 8
  %sharing = extractvalue %Job %fields, 9
  %all.scratch = extractvalue %Job %fields, 10
  %scratch.bytes = extractvalue %Job %fields, 11
  %buffers.at = getelementptr ptr, ptr %all.buffers, i64 %thread
  %buffers = load ptr, ptr %buffers.at
  %record.offset = mul i64 %thread, %record.bytes
  %record = getelementptr i8, ptr %records, i64 %record.offset
  %scratch.offset = mul i64 %thread, %scratch.bytes
  %scratch = getelementptr i8, ptr %all.scratch, i64 %scratch.offset
  %chunk.at = getelementptr %Job, ptr %job, i32 0, i32 2
  %parts = extractvalue %Job %fields, 1
  %part.size = extractvalue %Job %fields, 12
  %cursors = extractvalue %Job %fields, 13
  br label %look

look:
  %part = phi i64 [%thread, %entry], [%part, %ran], [%part.next, %move]
  %unseen = phi i64 [%parts, %entry], [%unseen, %ran], [%unseen.next, %move]
  %left = phi i64 [%limit, %entry], [%left.next, %ran], [%left, %move]
  %cursor = getelementptr [16 x i64], ptr %cursors, i64 %part
  %taken = load atomic i64, ptr %cursor monotonic, align 8
  %has.more = icmp ult i64 %taken, %part.size
  br i1 %has.more, label %claim, label %move

claim:
  %chunk = load atomic i64, ptr %chunk.at monotonic, align 8
  %offset = atomicrmw add ptr %cursor, i64 %chunk monotonic
  %origin = mul i64 %part, %part.size
  %begin = add i64 %origin, %offset
  %reach = add i64 %begin, %chunk
  %part.end = add i64 %origin, %part.size
  %within = call i64 @llvm.umin.i64(i64 %reach, i64 %part.end)
  %stop = load atomic i64, ptr %job monotonic, align 8
  %end = call i64 @llvm.umin.i64(i64 %within, i64 %stop)
  %some = icmp ult i64 %begin, %end
  br i1 %some, label %chunk.run, label %move

move:
  %after = add i64 %part, 1
  %part.next = urem i64 %after, %parts
  %unseen.next = sub i64 %unseen, 1
  %finished = icmp eq i64 %unseen.next, 0
  br i1 %finished, label %done, label %look

chunk.run:
  %status = call i64 %run(ptr %buffers, ptr %block, ptr %record, ptr %report, i64 %sharing, ptr %scratch,
                          i64 %begin, i64 %end)
  %fine = icmp eq i64 %status, 0
  br i1 %fine, label %ran, label %failed

ran:
  %left.next = sub i64 %left, 1
  %again = icmp ne i64 %left.next, 0
  br i1 %again, label %look, label %paused

paused:
  ret i64 1

; Thread 0 takes the parts in order, so it still reaches any earlier failure.
failed:
  atomicrmw umin ptr %job, i64 %begin monotonic
  br label %done

done:
  ret i64 0
}

; A helper thread's life. It polls for a while after each job, since waking a thread takes about 45 µs.
define i64 @serve(ptr %seat, i64 %thread, ptr %acquire) nounwind {
entry:
  %job.at = getelementptr %Seat, ptr %seat, i32 0, i32 1
  %alarm.at = getelementptr %Seat, ptr %seat, i32 0, i32 2
  br label %poll

poll:
  %polls = phi i32 [0, %entry], [0, %work], [0, %take], [0, %sleep], [0, %doze], [%polls.next, %idle]
  %state = load atomic i64, ptr %seat acquire, align 8
  switch i64 %state, label %idle [i64 2, label %take  i64 4, label %closed]

take:
  %take.result = cmpxchg ptr %seat, i64 2, i64 3 acq_rel acquire
  %taken = extractvalue { i64, i1 } %take.result, 1
  br i1 %taken, label %work, label %poll

work:
  %job = load ptr, ptr %job.at
  call i64 @work(ptr %job, i64 %thread, i64 -1)
  store atomic i64 0, ptr %seat release, align 8
  br label %poll

idle:
  call void asm sideeffect "$pause", ""()
  %polls.next = add i32 %polls, 1
  %patient = icmp ult i32 %polls, $polls
  br i1 %patient, label %poll, label %doze

doze:
  %doze.result = cmpxchg ptr %seat, i64 0, i64 1 acq_rel acquire
  %dozing = extractvalue { i64, i1 } %doze.result, 1
  br i1 %dozing, label %sleep, label %poll

sleep:
  %alarm = load ptr, ptr %alarm.at
  call i32 %acquire(ptr %alarm, i32 1)
  br label %poll

closed:
  ret i64 0
}

; Gives %count seats, none of them working, a job and a state, and wakes the threads that sleep.
define i64 @offer(ptr %seats, i64 %count, ptr %job, i64 %state, ptr %release) nounwind {
entry:
  br label %next

next:
  %k = phi i64 [0, %entry], [%following, %post], [%following, %wake]
  %more = icmp ult i64 %k, %count
  br i1 %more, label %post, label %done

post:
  %following = add i64 %k, 1
  %seat = getelementptr %Seat, ptr %seats, i64 %k
  %job.at = getelementptr %Seat, ptr %seat, i32 0, i32 1
  store ptr %job, ptr %job.at
  %before = atomicrmw xchg ptr %seat, i64 %state acq_rel
  %asleep = icmp eq i64 %before, 1
  br i1 %asleep, label %wake, label %next

wake:
  %alarm.at = getelementptr %Seat, ptr %seat, i32 0, i32 2
  %alarm = load ptr, ptr %alarm.at
  call void %release(ptr %alarm)
  br label %next

done:
  ret i64 0
}

; Withdraws the offers that were not taken, and polls for a while. Gives 1 if a thread is still working.
define i64 @gather(ptr %seats, i64 %count) nounwind {
entry:
  br label %next

next:
  %k = phi i64 [0, %entry], [%following, %poll]
  %more = icmp ult i64 %k, %count
  br i1 %more, label %withdraw, label %done

withdraw:
  %following = add i64 %k, 1
  %seat = getelementptr %Seat, ptr %seats, i64 %k
  cmpxchg ptr %seat, i64 2, i64 0 acq_rel acquire
  br label %poll

poll:
  %polls = phi i32 [0, %withdraw], [%polls.next, %wait]
  %state = load atomic i64, ptr %seat acquire, align 8
  %working = icmp eq i64 %state, 3
  br i1 %working, label %wait, label %next

wait:
  call void asm sideeffect "$pause", ""()
  %polls.next = add i32 %polls, 1
  %patient = icmp ult i32 %polls, $polls
  br i1 %patient, label %poll, label %busy

busy:
  ret i64 1

done:
  ret i64 0
}
