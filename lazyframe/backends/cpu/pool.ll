; Runs a table of steps, on a pool of threads. It needs libc and pthreads only.
;
; A step's tasks are dealt out in contiguous shares, one for each thread. A thread takes from the
; front of its own share and then from the backs of the others. It reads what the region is only
; after it has claimed a task, and the caller waits for tasks, so a late worker does no harm.

%Launch = type { ptr, ptr, i64, i64, i64 }  ; kernel, row, tiles, grain, first task
%Step = type { ptr, i64, i64 }              ; launches, their number, tasks (0 if not parallel)
                                            ; or a %Repeat, 0, -1
%Repeat = type { ptr, ptr, i64, i64 }       ; program, (slot, offset)s, their number, period
%Program = type { ptr, i64, i64, i64 }      ; steps, their number, scratch bytes, threads
%Region = type { ptr, ptr, ptr, i64 }       ; step, slots, workers' scratch, bytes of it for each

; All state starts as zeros. Each part that changes has a cache line to itself.
@threads = global i64 0, align 128          ; the caller included; 0 until the pool has started
@shares = internal global ptr null          ; 128 bytes apart: the i32s (next task, end), a pthread_t
@region = internal global %Region zeroinitializer, align 128
@epoch = internal global i64 0              ; counts regions; -1 ends the workers
@finished = internal global i64 0, align 128
@busy = global i64 0, align 128
@sleepers = global i64 0, align 128
@mutex = internal global [128 x i8] zeroinitializer, align 128
@alarm = internal global [128 x i8] zeroinitializer, align 128

declare ptr @aligned_alloc(i64, i64)
declare void @free(ptr)
declare ptr @memset(ptr, i32, i64)
declare i32 @sched_yield()
declare i32 @pthread_create(ptr, ptr, ptr, ptr)
declare i32 @pthread_mutex_init(ptr, ptr)
declare i32 @pthread_mutex_lock(ptr)
declare i32 @pthread_mutex_unlock(ptr)
declare i32 @pthread_cond_init(ptr, ptr)
declare i32 @pthread_cond_wait(ptr, ptr)
declare i32 @pthread_cond_broadcast(ptr)

; Returns false if a loop was interrupted. Whoever includes this defines `i1 @is_interrupted()`,
; and `i64 @pool_size(i64)`, which is given the number of threads that the program was laid out for.
define i1 @run_program(ptr %table, ptr %slots, ptr %scratch) nounwind {
entry:
  %program = load %Program, ptr %table
  %steps = extractvalue %Program %program, 0
  %count = extractvalue %Program %program, 1
  br label %test
test:
  %i = phi i64 [0, %entry], [%next, %serial], [%next, %parallel], [%next, %loop]
  %next = add i64 %i, 1
  %more = icmp ult i64 %i, %count
  br i1 %more, label %body, label %done
body:
  %step = getelementptr %Step, ptr %steps, i64 %i
  %fields = load %Step, ptr %step
  %tasks = extractvalue %Step %fields, 2
  switch i64 %tasks, label %parallel [i64 0, label %serial  i64 -1, label %loop]
loop:
  %repeat = extractvalue %Step %fields, 0
  %has_ended = call i1 @run_repeat(ptr %repeat, ptr %slots, ptr %scratch)
  br i1 %has_ended, label %test, label %stopped
serial:
  call void @run_launches(ptr %step, ptr %slots, ptr %scratch)
  br label %test
parallel:
  call void @run_region(ptr %table, ptr %step, i64 %tasks, ptr %slots, ptr %scratch)
  br label %test
done:
  ret i1 true
stopped:
  ret i1 false
}

; Runs a program on slots of its own while the first holds true, and polls once in a period.
define internal i1 @run_repeat(ptr %record, ptr %outer, ptr %scratch) nounwind {
entry:
  %repeat = load %Repeat, ptr %record
  %program = extractvalue %Repeat %repeat, 0
  %places = extractvalue %Repeat %repeat, 1
  %count = extractvalue %Repeat %repeat, 2
  %period = extractvalue %Repeat %repeat, 3
  %slots = alloca ptr, i64 %count
  br label %resolve
resolve:
  %i = phi i64 [0, %entry], [%next, %resolve]
  %place_at = getelementptr { i64, i64 }, ptr %places, i64 %i
  %place = load { i64, i64 }, ptr %place_at
  %number = extractvalue { i64, i64 } %place, 0
  %offset = extractvalue { i64, i64 } %place, 1
  %array_at = getelementptr ptr, ptr %outer, i64 %number
  %array = load ptr, ptr %array_at
  %address = getelementptr i8, ptr %array, i64 %offset
  %slot = getelementptr ptr, ptr %slots, i64 %i
  store ptr %address, ptr %slot
  %next = add i64 %i, 1
  %more = icmp ult i64 %next, %count
  br i1 %more, label %resolve, label %test
test:
  %left = phi i64 [%period, %resolve], [%fewer, %tally], [%period, %poll]
  %flag_at = load ptr, ptr %slots
  %flag = load i8, ptr %flag_at
  %is_over = icmp eq i8 %flag, 0
  br i1 %is_over, label %done, label %body
body:
  %has_ended = call i1 @run_program(ptr %program, ptr %slots, ptr %scratch)
  br i1 %has_ended, label %tally, label %done
tally:
  %fewer = sub i64 %left, 1
  %is_due = icmp eq i64 %fewer, 0
  br i1 %is_due, label %poll, label %test
poll:
  %must_stop = call i1 @is_interrupted()
  br i1 %must_stop, label %done, label %test
done:
  ret i1 %is_over
}

define internal void @run_launches(ptr %step, ptr %slots, ptr %scratch) nounwind {
entry:
  %fields = load %Step, ptr %step
  %launches = extractvalue %Step %fields, 0
  %count = extractvalue %Step %fields, 1
  br label %body
body:
  %i = phi i64 [0, %entry], [%next, %body]
  %at = getelementptr %Launch, ptr %launches, i64 %i
  %launch = load %Launch, ptr %at
  %kernel = extractvalue %Launch %launch, 0
  %row = extractvalue %Launch %launch, 1
  %tiles = extractvalue %Launch %launch, 2
  call void %kernel(ptr %slots, ptr %row, i64 0, i64 %tiles, ptr %scratch)
  %next = add i64 %i, 1
  %more = icmp ult i64 %next, %count
  br i1 %more, label %body, label %done
done:
  ret void
}

; Finds a task's launch by bisection, and runs its tiles.
define internal void @run_task(ptr %step, i64 %task, ptr %slots, ptr %scratch) nounwind {
entry:
  %fields = load %Step, ptr %step
  %launches = extractvalue %Step %fields, 0
  %count = extractvalue %Step %fields, 1
  br label %test
test:
  %at = phi ptr [%launches, %entry], [%kept, %halve]
  %left = phi i64 [%count, %entry], [%rest, %halve]
  %several = icmp ugt i64 %left, 1
  br i1 %several, label %halve, label %run
halve:
  %half = lshr i64 %left, 1
  %rest = sub i64 %left, %half
  %middle = getelementptr %Launch, ptr %at, i64 %half
  %candidate = load %Launch, ptr %middle
  %start = extractvalue %Launch %candidate, 4
  %reached = icmp ule i64 %start, %task
  %kept = select i1 %reached, ptr %middle, ptr %at
  br label %test
run:
  %launch = load %Launch, ptr %at
  %kernel = extractvalue %Launch %launch, 0
  %row = extractvalue %Launch %launch, 1
  %tiles = extractvalue %Launch %launch, 2
  %grain = extractvalue %Launch %launch, 3
  %first_task = extractvalue %Launch %launch, 4
  %number = sub i64 %task, %first_task
  %first = mul i64 %number, %grain
  %full = add i64 %first, %grain
  %end = call i64 @llvm.umin.i64(i64 %full, i64 %tiles)
  call void %kernel(ptr %slots, ptr %row, i64 %first, i64 %end, ptr %scratch)
  ret void
}

; Runs a step on the pool, or on the caller alone if the pool is taken or lacks memory.
define internal void @run_region(ptr %table, ptr %step, i64 %tasks, ptr %slots, ptr %scratch) nounwind {
entry:
  %was_busy = atomicrmw xchg ptr @busy, i64 1 acquire
  %is_ours = icmp eq i64 %was_busy, 0
  br i1 %is_ours, label %prepare, label %alone
prepare:
  %is_ready = call i1 @prepare(ptr %table)
  br i1 %is_ready, label %publish, label %give_up
give_up:
  store atomic i64 0, ptr @busy release, align 8
  br label %alone
alone:
  %task = phi i64 [0, %entry], [0, %give_up], [%next_task, %alone]
  call void @run_task(ptr %step, i64 %task, ptr %slots, ptr %scratch)
  %next_task = add i64 %task, 1
  %more_tasks = icmp ult i64 %next_task, %tasks
  br i1 %more_tasks, label %alone, label %done
publish:
  %threads = load i64, ptr @threads
  %shares = load ptr, ptr @shares
  store ptr %step, ptr @region
  store ptr %slots, ptr getelementptr (%Region, ptr @region, i32 0, i32 1)
  store atomic i64 0, ptr @finished monotonic, align 8
  br label %deal
deal:
  %i = phi i64 [0, %publish], [%next, %deal]
  %first = phi i64 [0, %publish], [%end, %deal]
  %next = add i64 %i, 1
  %portion = mul i64 %tasks, %next
  %below = sub i64 %portion, 1
  %last = udiv i64 %below, %threads
  %end = add i64 %last, 1
  %high = shl i64 %end, 32
  %range = or i64 %high, %first
  %share = getelementptr [128 x i8], ptr %shares, i64 %i
  store atomic i64 %range, ptr %share release, align 8
  %more = icmp ult i64 %next, %threads
  br i1 %more, label %deal, label %announce
announce:
  atomicrmw add ptr @epoch, i64 1 seq_cst
  %asleep = load atomic i64, ptr @sleepers seq_cst, align 8
  %all_awake = icmp eq i64 %asleep, 0
  br i1 %all_awake, label %work, label %wake
wake:
  call i32 @pthread_mutex_lock(ptr @mutex)
  call i32 @pthread_mutex_unlock(ptr @mutex)
  call i32 @pthread_cond_broadcast(ptr @alarm)
  br label %work
work:
  %own = call i64 @claim_tasks(i64 0, ptr %scratch)
  %others = sub i64 %tasks, %own
  br label %wait
wait:
  %spins = phi i64 [0, %work], [%spun, %relax]
  %so_far = load atomic i64, ptr @finished acquire, align 8
  %is_over = icmp eq i64 %so_far, %others
  br i1 %is_over, label %release, label %relax
relax:
  %spun = call i64 @relax(i64 %spins)
  br label %wait
release:
  store atomic i64 0, ptr @busy release, align 8
  br label %done
done:
  ret void
}

; Starts the pool if need be, and returns whether it has workers with enough scratch.
define internal i1 @prepare(ptr %table) nounwind {
entry:
  %program = load %Program, ptr %table
  %needed = extractvalue %Program %program, 2
  %wanted = extractvalue %Program %program, 3
  %known = load i64, ptr @threads
  %is_new = icmp eq i64 %known, 0
  br i1 %is_new, label %start, label %count
start:
  %granted = call i64 @pool_size(i64 %wanted)
  call void @start(i64 %granted)
  br label %count
count:
  %threads = load i64, ptr @threads
  %has_workers = icmp ugt i64 %threads, 1
  br i1 %has_workers, label %measure, label %no
measure:
  %region = load %Region, ptr @region
  %old = extractvalue %Region %region, 2
  %size = extractvalue %Region %region, 3
  %fits = icmp ule i64 %needed, %size
  br i1 %fits, label %yes, label %grow
grow:
  %workers = sub i64 %threads, 1
  %bytes = mul i64 %needed, %workers
  %new = call ptr @aligned_alloc(i64 128, i64 %bytes)
  %failed = icmp eq ptr %new, null
  br i1 %failed, label %no, label %replace
replace:
  call void @free(ptr %old)
  store ptr %new, ptr getelementptr (%Region, ptr @region, i32 0, i32 2)
  store i64 %needed, ptr getelementptr (%Region, ptr @region, i32 0, i32 3)
  br label %yes
yes:
  ret i1 true
no:
  ret i1 false
}

; The share of a worker that the system refuses to create is simply stolen.
define internal void @start(i64 %threads) nounwind {
entry:
  %handle = alloca i64
  %bytes = mul i64 %threads, 128
  %shares = call ptr @aligned_alloc(i64 128, i64 %bytes)
  %failed = icmp eq ptr %shares, null
  br i1 %failed, label %done, label %reset
reset:
  call ptr @memset(ptr %shares, i32 0, i64 %bytes)
  store ptr %shares, ptr @shares
  store i64 %threads, ptr @threads
  store %Region zeroinitializer, ptr @region
  call i32 @pthread_mutex_init(ptr @mutex, ptr null)
  call i32 @pthread_cond_init(ptr @alarm, ptr null)
  br label %test
test:
  %i = phi i64 [1, %reset], [%next, %create]
  %more = icmp ult i64 %i, %threads
  br i1 %more, label %create, label %done
create:
  %number = inttoptr i64 %i to ptr
  %error = call i32 @pthread_create(ptr %handle, ptr null, ptr @worker, ptr %number)
  %exists = icmp eq i32 %error, 0
  %created = load i64, ptr %handle
  %thread = select i1 %exists, i64 %created, i64 0
  %thread_at = getelementptr [16 x i64], ptr %shares, i64 %i, i64 1
  store i64 %thread, ptr %thread_at
  %next = add i64 %i, 1
  br label %test
done:
  ret void
}

; Runs tasks until none is left, and returns how many. Thread 0 brings its own scratch.
define internal i64 @claim_tasks(i64 %me, ptr %own_scratch) nounwind {
entry:
  %threads = load i64, ptr @threads
  %shares = load ptr, ptr @shares
  %is_caller = icmp eq i64 %me, 0
  %worker = sub i64 %me, 1
  br label %look
look:
  %owner = phi i64 [%me, %entry], [%owner, %run], [%neighbour, %move_on]
  %count = phi i64 [0, %entry], [%counted, %run], [%count, %move_on]
  %share = getelementptr [128 x i8], ptr %shares, i64 %owner
  %is_mine = icmp eq i64 %owner, %me
  br i1 %is_mine, label %claim, label %peek
peek:
  %seen = load atomic i64, ptr %share monotonic, align 8
  %seen_next = and i64 %seen, u0xFFFFFFFF
  %seen_end = ashr i64 %seen, 32
  %is_promising = icmp slt i64 %seen_next, %seen_end
  br i1 %is_promising, label %claim, label %move_on
claim:
  %change = select i1 %is_mine, i64 1, i64 -4294967296
  %range = atomicrmw add ptr %share, i64 %change acquire
  %next = and i64 %range, u0xFFFFFFFF
  %end = ashr i64 %range, 32
  %is_claimed = icmp slt i64 %next, %end
  br i1 %is_claimed, label %run, label %move_on
run:
  %last = sub i64 %end, 1
  %task = select i1 %is_mine, i64 %next, i64 %last
  %region = load %Region, ptr @region
  %step = extractvalue %Region %region, 0
  %slots = extractvalue %Region %region, 1
  %block = extractvalue %Region %region, 2
  %size = extractvalue %Region %region, 3
  %offset = mul i64 %size, %worker
  %lent = getelementptr i8, ptr %block, i64 %offset
  %scratch = select i1 %is_caller, ptr %own_scratch, ptr %lent
  call void @run_task(ptr %step, i64 %task, ptr %slots, ptr %scratch)
  %counted = add i64 %count, 1
  br label %look
move_on:
  %following = add i64 %owner, 1
  %wraps = icmp eq i64 %following, %threads
  %neighbour = select i1 %wraps, i64 0, i64 %following
  %is_round = icmp eq i64 %neighbour, %me
  br i1 %is_round, label %done, label %look
done:
  ret i64 %count
}

; Works, spins for some hundreds of microseconds in the hope of more, and sleeps.
define internal ptr @worker(ptr %number) nounwind {
entry:
  %me = ptrtoint ptr %number to i64
  br label %work
work:
  %seen = load atomic i64, ptr @epoch acquire, align 8
  %is_dismissed = icmp eq i64 %seen, -1
  br i1 %is_dismissed, label %leave, label %claim
leave:
  ret ptr null
claim:
  %count = call i64 @claim_tasks(i64 %me, ptr null)
  %was_idle = icmp eq i64 %count, 0
  br i1 %was_idle, label %watch, label %report
report:
  atomicrmw add ptr @finished, i64 %count release
  br label %watch
watch:
  %spins = phi i64 [0, %claim], [0, %report], [%spun, %relax]
  %now = load atomic i64, ptr @epoch monotonic, align 8
  %is_quiet = icmp eq i64 %now, %seen
  br i1 %is_quiet, label %relax, label %work
relax:
  %spun = call i64 @relax(i64 %spins)
  %is_patient = icmp ult i64 %spun, 16384
  br i1 %is_patient, label %watch, label %lie_down
lie_down:
  call i32 @pthread_mutex_lock(ptr @mutex)
  atomicrmw add ptr @sleepers, i64 1 seq_cst
  br label %listen
listen:
  %latest = load atomic i64, ptr @epoch seq_cst, align 8
  %is_still_quiet = icmp eq i64 %latest, %seen
  br i1 %is_still_quiet, label %sleep, label %get_up
sleep:
  call i32 @pthread_cond_wait(ptr @alarm, ptr @mutex)
  br label %listen
get_up:
  atomicrmw sub ptr @sleepers, i64 1 seq_cst
  call i32 @pthread_mutex_unlock(ptr @mutex)
  br label %work
}

; One turn of a waiting loop. It yields now and then, as the awaited thread may need this core.
define internal i64 @relax(i64 %spins) nounwind {
entry:
  $pause
  %spun = add i64 %spins, 1
  %phase = and i64 %spun, 63
  %is_due = icmp eq i64 %phase, 0
  br i1 %is_due, label %yield, label %done
yield:
  call i32 @sched_yield()
  br label %done
done:
  ret i64 %spun
}
