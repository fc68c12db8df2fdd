; Saving and loading a state as safetensors: the length of a JSON header, that header, and the data.

%Tensor = type { ptr, ptr, ptr, i64, i64 }  ; name, dtype, shape (which -1 ends), slot, bytes

@for_reading = internal constant [4 x i8] c"rbe\00"
@for_creating = internal constant [5 x i8] c"wbxe\00"
@temporary_name = internal constant [13 x i8] c"%s.%d.%p.tmp\00"
@metadata_key = internal constant [13 x i8] c"__metadata__\00"
@dtype_key = internal constant [6 x i8] c"dtype\00"
@shape_key = internal constant [6 x i8] c"shape\00"
@offsets_key = internal constant [13 x i8] c"data_offsets\00"

declare ptr @calloc(i64, i64)
declare ptr @fopen(ptr, ptr)
declare i64 @fread(ptr, i64, i64, ptr)
declare i64 @fwrite(ptr, i64, i64, ptr)
declare i32 @ferror(ptr)
declare i32 @fflush(ptr)
declare i32 @fclose(ptr)
declare i32 @fileno(ptr)
declare i32 @fsync(i32)
declare i32 @fchmod(i32, i32)
declare i32 @getpid()
declare ptr @realpath(ptr, ptr)
declare i32 @statx(i32, ptr, i32, i32, ptr)
declare i32 @rename(ptr, ptr)
declare i32 @unlink(ptr)
declare i32 @snprintf(ptr, i64, ptr, ...)

define internal i1 @are_given(ptr %state, ptr %path) #0 {
  %has_state = icmp ne ptr %state, null
  %has_path = icmp ne ptr %path, null
  %has_both = and i1 %has_state, %has_path
  ret i1 %has_both
}

; Writes a file beside `path`, and renames it once it is whole and on the disk.
define i32 @${name}_save(ptr %state, ptr %given) #0 {
entry:
  %temporary = alloca [4096 x i8]
  %resolved = alloca [4096 x i8]
  %status = alloca [256 x i8], align 8
  %is_valid = call i1 @are_given(ptr %state, ptr %given)
  br i1 %is_valid, label %inspect, label %refuse
refuse:
  ret i32 $bad_argument
inspect:
  ; A link is followed, an old file keeps its permissions, and a device or a pipe is not replaced.
  %found = call ptr @realpath(ptr %given, ptr %resolved)
  %is_new = icmp eq ptr %found, null
  %path = select i1 %is_new, ptr %given, ptr %resolved
  %mode_at = getelementptr i8, ptr %status, i64 28  ; stx_mode
  store i16 0, ptr %mode_at
  call i32 @statx(i32 -100, ptr %path, i32 0, i32 3, ptr %status)  ; AT_FDCWD, for type and mode
  %mode = load i16, ptr %mode_at
  %kind = lshr i16 %mode, 12
  switch i16 %kind, label %fail [i16 0, label %choose_name  i16 8, label %choose_name]
choose_name:
  ; No other thread has this process number and this address.
  %process = call i32 @getpid()
  %length = call i32 (ptr, i64, ptr, ...) @snprintf(
    ptr %temporary, i64 4096, ptr @temporary_name, ptr %path, i32 %process, ptr %temporary)
  %fits = icmp ult i32 %length, 4096
  br i1 %fits, label %open, label %fail
open:
  call i32 @unlink(ptr %temporary)
  %file = call ptr @fopen(ptr %temporary, ptr @for_creating)
  %is_open = icmp ne ptr %file, null
  br i1 %is_open, label %opened, label %fail
opened:
  %descriptor = call i32 @fileno(ptr %file)
  %has_mode = icmp ne i16 %mode, 0
  br i1 %has_mode, label %protect, label %begin
protect:
  %low_bits = and i16 %mode, 511
  %permissions = zext i16 %low_bits to i32
  call i32 @fchmod(i32 %descriptor, i32 %permissions)
  br label %begin
begin:
  call i64 @fwrite(ptr @file_header, i64 1, i64 $file_header_bytes, ptr %file)
  br label %test
test:
  %i = phi i64 [0, %begin], [%next, %write]
  %next = add i64 %i, 1
  %more = icmp ult i64 %i, $tensors
  br i1 %more, label %write, label %close
write:
  %tensor = call %Tensor @tensor(i64 %i)
  %slot = extractvalue %Tensor %tensor, 3
  %bytes = extractvalue %Tensor %tensor, 4
  %data = call ptr @slot(ptr %state, i64 %slot)
  call i64 @fwrite(ptr %data, i64 1, i64 %bytes, ptr %file)
  br label %test
close:
  call i32 @fflush(ptr %file)
  %write_error = call i32 @ferror(ptr %file)
  %sync_error = call i32 @fsync(i32 %descriptor)
  %close_error = call i32 @fclose(ptr %file)
  %early_error = or i32 %write_error, %sync_error
  %error = or i32 %early_error, %close_error
  %is_whole = icmp eq i32 %error, 0
  br i1 %is_whole, label %replace, label %discard
replace:
  %rename_error = call i32 @rename(ptr %temporary, ptr %path)
  %is_in_place = icmp eq i32 %rename_error, 0
  br i1 %is_in_place, label %done, label %discard
discard:
  call i32 @unlink(ptr %temporary)
  br label %fail
fail:
  ret i32 $file_error
done:
  ret i32 0
}

define i32 @${name}_load(ptr %state, ptr %path) #0 {
entry:
  %length_at = alloca i64
  %is_valid = call i1 @are_given(ptr %state, ptr %path)
  br i1 %is_valid, label %open, label %refuse
refuse:
  ret i32 $bad_argument
open:
  %file = call ptr @fopen(ptr %path, ptr @for_reading)
  %is_open = icmp ne ptr %file, null
  br i1 %is_open, label %measure, label %fail
measure:
  store i64 -1, ptr %length_at
  call i64 @fread(ptr %length_at, i64 1, i64 8, ptr %file)
  %length = load i64, ptr %length_at
  %is_likely = icmp ule i64 %length, 100000000  ; the format's own limit
  br i1 %is_likely, label %allocate, label %close
allocate:
  ; A start for each tensor, the data and a byte to find more with, and the header with a zero.
  %starts_bytes = mul i64 $tensors, 8
  %data_end = add i64 %starts_bytes, $data_bytes
  %header_start = add i64 %data_end, 1
  %header_end = add i64 %header_start, %length
  %bytes = add i64 %header_end, 1
  %starts = call ptr @calloc(i64 %bytes, i64 1)
  %has_memory = icmp ne ptr %starts, null
  br i1 %has_memory, label %read, label %close
read:
  %data = getelementptr i8, ptr %starts, i64 %starts_bytes
  %header = getelementptr i8, ptr %starts, i64 %header_start
  call ptr @memset(ptr %starts, i32 -1, i64 %starts_bytes)
  %result = call i32 @read_file(ptr %state, ptr %file, ptr %header, i64 %length, ptr %starts, ptr %data)
  call void @free(ptr %starts)
  br label %close
close:
  %code = phi i32 [$damaged_file, %measure], [$out_of_memory, %allocate], [%result, %read]
  %error = call i32 @ferror(ptr %file)
  call i32 @fclose(ptr %file)
  %is_readable = icmp eq i32 %error, 0
  %is_loaded = icmp eq i32 %code, 0
  %is_final = or i1 %is_readable, %is_loaded
  br i1 %is_final, label %done, label %fail
fail:
  ret i32 $file_error
done:
  ret i32 %code
}

; Reads and checks all of a file, and only then changes the state.
define internal i32 @read_file(ptr %state, ptr %file, ptr %header, i64 %length, ptr %starts, ptr %data) #0 {
entry:
  %reader = alloca %Reader
  call i64 @fread(ptr %header, i64 1, i64 %length, ptr %file)
  store ptr %header, ptr %reader
  %misfit_at = getelementptr %Reader, ptr %reader, i32 0, i32 1
  store i1 false, ptr %misfit_at
  %found = call i64 @read_header(ptr %reader, ptr %starts)
  %last = call ptr @skip_blanks(ptr %reader)
  %end = getelementptr i8, ptr %header, i64 %length
  %is_parsed = icmp eq ptr %last, %end
  br i1 %is_parsed, label %compare, label %damaged
compare:
  %is_misfit = load i1, ptr %misfit_at
  %lacks_some = icmp ne i64 %found, $tensors
  %differs = or i1 %is_misfit, %lacks_some
  br i1 %differs, label %mismatched, label %read
read:
  %one_more = add i64 $data_bytes, 1
  %size = call i64 @fread(ptr %data, i64 1, i64 %one_more, ptr %file)
  %is_whole = icmp eq i64 %size, $data_bytes
  %is_tiled = call i1 @tile_the_data(ptr %starts)
  %is_sound = and i1 %is_whole, %is_tiled
  br i1 %is_sound, label %test, label %damaged
test:
  %i = phi i64 [0, %read], [%next, %copy]
  %next = add i64 %i, 1
  %more = icmp ult i64 %i, $tensors
  br i1 %more, label %copy, label %done
copy:
  %tensor = call %Tensor @tensor(i64 %i)
  %slot = extractvalue %Tensor %tensor, 3
  %bytes = extractvalue %Tensor %tensor, 4
  %start_at = getelementptr i64, ptr %starts, i64 %i
  %start = load i64, ptr %start_at
  %source = getelementptr i8, ptr %data, i64 %start
  %target = call ptr @slot(ptr %state, i64 %slot)
  call ptr @memcpy(ptr %target, ptr %source, i64 %bytes)
  br label %test
done:
  ret i32 0
damaged:
  ret i32 $damaged_file
mismatched:
  ret i32 $mismatched_file
}

define internal %Tensor @tensor(i64 %number) #0 {
  %at = getelementptr %Tensor, ptr @tensors, i64 %number
  %tensor = load %Tensor, ptr %at
  ret %Tensor %tensor
}

; Whether the tensors, end to end, reach the end of the data. Then no two overlap.
define internal i1 @tile_the_data(ptr %starts) #0 {
entry:
  br label %test
test:
  %i = phi i64 [0, %entry], [%next_i, %look]
  %reached = phi i64 [0, %entry], [%next_reached, %look]
  %more = icmp ult i64 %i, $tensors
  br i1 %more, label %look, label %done
look:
  %tensor = call %Tensor @tensor(i64 %i)
  %bytes = extractvalue %Tensor %tensor, 4
  %start_at = getelementptr i64, ptr %starts, i64 %i
  %start = load i64, ptr %start_at
  %follows = icmp eq i64 %start, %reached
  %gain = select i1 %follows, i64 %bytes, i64 0
  %next_reached = add i64 %reached, %gain
  %is_passed_over = icmp eq i64 %gain, 0
  %following = add i64 %i, 1
  %next_i = select i1 %is_passed_over, i64 %following, i64 0
  br label %test
done:
  %is_tiled = icmp eq i64 %reached, $data_bytes
  ret i1 %is_tiled
}

; Notes where each tensor starts, and returns how many of the state's tensors it has met.
define internal i64 @read_header(ptr %reader, ptr %starts) #0 {
entry:
  %has_any = call i1 @begin_items(ptr %reader, i8 123, i8 125)  ; { }
  br label %test
test:
  %more = phi i1 [%has_any, %entry], [%has_more, %proceed]
  %found = phi i64 [0, %entry], [%counted, %proceed]
  br i1 %more, label %member, label %done
member:
  %key = call ptr @read_key(ptr %reader)
  %is_metadata = call i1 @is_same(ptr %key, ptr @metadata_key)
  br i1 %is_metadata, label %skip, label %search
search:
  %i = phi i64 [0, %member], [%next, %compare]
  %next = add i64 %i, 1
  %is_candidate = icmp ult i64 %i, $tensors
  br i1 %is_candidate, label %compare, label %stranger
compare:
  %tensor = call %Tensor @tensor(i64 %i)
  %name = extractvalue %Tensor %tensor, 0
  %is_named = call i1 @is_same(ptr %key, ptr %name)
  br i1 %is_named, label %ours, label %search
ours:
  %start_at = getelementptr i64, ptr %starts, i64 %i
  %earlier = load i64, ptr %start_at
  %is_first = icmp eq i64 %earlier, -1
  call void @require(ptr %reader, i1 %is_first)
  %start = call i64 @read_tensor(ptr %reader, i64 %i)
  store i64 %start, ptr %start_at
  %one_more = add i64 %found, 1
  br label %proceed
stranger:
  call void @require_fit(ptr %reader, i1 false)
  br label %skip
skip:
  call void @skip_value(ptr %reader, i64 0)
  br label %proceed
proceed:
  %counted = phi i64 [%one_more, %ours], [%found, %skip]
  %has_more = call i1 @next_item(ptr %reader, i8 125)
  br label %test
done:
  ret i64 %found
}

; Compares the description of a tensor with the state's, and returns where its data starts.
define internal i64 @read_tensor(ptr %reader, i64 %number) #0 {
entry:
  %tensor = call %Tensor @tensor(i64 %number)
  %has_any = call i1 @begin_items(ptr %reader, i8 123, i8 125)
  br label %test
test:
  %more = phi i1 [%has_any, %entry], [%has_more, %proceed]
  %start = phi i64 [0, %entry], [%new_start, %proceed]
  %length = phi i64 [0, %entry], [%new_length, %proceed]
  %fields = phi i8 [0, %entry], [%new_fields, %proceed]
  br i1 %more, label %member, label %done
member:
  %key = call ptr @read_key(ptr %reader)
  %is_dtype = call i1 @is_same(ptr %key, ptr @dtype_key)
  %is_shape = call i1 @is_same(ptr %key, ptr @shape_key)
  %is_offsets = call i1 @is_same(ptr %key, ptr @offsets_key)
  br i1 %is_dtype, label %dtype, label %not_dtype
not_dtype:
  br i1 %is_shape, label %shape, label %not_shape
not_shape:
  br i1 %is_offsets, label %offsets, label %other
dtype:
  %given = call ptr @read_string(ptr %reader)
  %wanted = extractvalue %Tensor %tensor, 1
  %agrees = call i1 @is_same(ptr %given, ptr %wanted)
  call void @require_fit(ptr %reader, i1 %agrees)
  br label %proceed
shape:
  %sizes = extractvalue %Tensor %tensor, 2
  call void @read_shape(ptr %reader, ptr %sizes)
  br label %proceed
offsets:
  call void @expect(ptr %reader, i8 91)  ; [
  %first = call i64 @read_number(ptr %reader)
  call void @expect(ptr %reader, i8 44)  ; ,
  %end = call i64 @read_number(ptr %reader)
  call void @expect(ptr %reader, i8 93)  ; ]
  %span = sub i64 %end, %first
  br label %proceed
other:
  call void @skip_value(ptr %reader, i64 0)
  br label %proceed
proceed:
  %field = phi i8 [1, %dtype], [2, %shape], [4, %offsets], [0, %other]
  %new_start = phi i64 [%start, %dtype], [%start, %shape], [%first, %offsets], [%start, %other]
  %new_length = phi i64 [%length, %dtype], [%length, %shape], [%span, %offsets], [%length, %other]
  %new_fields = or i8 %fields, %field
  %has_more = call i1 @next_item(ptr %reader, i8 125)
  br label %test
done:
  %is_complete = icmp eq i8 %fields, 7
  call void @require(ptr %reader, i1 %is_complete)
  ; Only a misfit, as of this tensor's shape or dtype, excuses another length.
  %bytes = extractvalue %Tensor %tensor, 4
  %is_as_long = icmp eq i64 %length, %bytes
  %misfit_at = getelementptr %Reader, ptr %reader, i32 0, i32 1
  %is_misfit = load i1, ptr %misfit_at
  %is_plausible = or i1 %is_as_long, %is_misfit
  call void @require(ptr %reader, i1 %is_plausible)
  %is_inside = icmp ule i64 %start, $data_bytes
  call void @require_fit(ptr %reader, i1 %is_inside)
  ret i64 %start
}

define internal void @read_shape(ptr %reader, ptr %sizes) #0 {
entry:
  %has_any = call i1 @begin_items(ptr %reader, i8 91, i8 93)
  br label %test
test:
  %more = phi i1 [%has_any, %entry], [%has_more, %item]
  %at = phi ptr [%sizes, %entry], [%next, %item]
  %wanted = load i64, ptr %at
  br i1 %more, label %item, label %done
item:
  %size = call i64 @read_number(ptr %reader)
  %agrees = icmp eq i64 %size, %wanted
  call void @require_fit(ptr %reader, i1 %agrees)
  %step = zext i1 %agrees to i64
  %next = getelementptr i64, ptr %at, i64 %step
  %has_more = call i1 @next_item(ptr %reader, i8 93)
  br label %test
done:
  %is_over = icmp eq i64 %wanted, -1
  call void @require_fit(ptr %reader, i1 %is_over)
  ret void
}
