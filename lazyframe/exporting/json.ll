; Reads the JSON of a safetensors header, from text that a zero ends. Strings keep their escapes.

%Reader = type { ptr, i1 }  ; the next character; whether the text describes some other state

@blanks = internal constant [5 x i8] c" \09\0A\0D\00"
@digits = internal constant [11 x i8] c"0123456789\00"
@null_word = internal constant [5 x i8] c"null\00"
; After an error a reader goes on from here, where each loop ends at once.
@nothing = internal constant [1 x i8] zeroinitializer

declare i32 @strcmp(ptr, ptr)
declare i32 @strncmp(ptr, ptr, i64)
declare i64 @strspn(ptr, ptr)

define internal void @require(ptr %reader, i1 %holds) #0 {
  %at = load ptr, ptr %reader
  %next = select i1 %holds, ptr %at, ptr @nothing
  store ptr %next, ptr %reader
  ret void
}

define internal void @require_fit(ptr %reader, i1 %holds) #0 {
  %misfit_at = getelementptr %Reader, ptr %reader, i32 0, i32 1
  %was_misfit = load i1, ptr %misfit_at
  %is_misfit = select i1 %holds, i1 %was_misfit, i1 true
  store i1 %is_misfit, ptr %misfit_at
  ret void
}

define internal i1 @is_same(ptr %a, ptr %b) #0 {
  %order = call i32 @strcmp(ptr %a, ptr %b)
  %is_same = icmp eq i32 %order, 0
  ret i1 %is_same
}

define internal void @advance(ptr %reader, i64 %count) #0 {
  %at = load ptr, ptr %reader
  %next = getelementptr i8, ptr %at, i64 %count
  store ptr %next, ptr %reader
  ret void
}

define internal ptr @skip_blanks(ptr %reader) #0 {
  %at = load ptr, ptr %reader
  %count = call i64 @strspn(ptr %at, ptr @blanks)
  call void @advance(ptr %reader, i64 %count)
  %next = load ptr, ptr %reader
  ret ptr %next
}

; Takes a character if it is the next one.
define internal i1 @take(ptr %reader, i8 %wanted) #0 {
  %at = call ptr @skip_blanks(ptr %reader)
  %next = load i8, ptr %at
  %is_there = icmp eq i8 %next, %wanted
  %count = zext i1 %is_there to i64
  call void @advance(ptr %reader, i64 %count)
  ret i1 %is_there
}

define internal void @expect(ptr %reader, i8 %wanted) #0 {
  %is_there = call i1 @take(ptr %reader, i8 %wanted)
  call void @require(ptr %reader, i1 %is_there)
  ret void
}

; Enters an array or an object, and returns whether it has items.
define internal i1 @begin_items(ptr %reader, i8 %opening, i8 %closing) #0 {
  call void @expect(ptr %reader, i8 %opening)
  %is_empty = call i1 @take(ptr %reader, i8 %closing)
  %has_items = xor i1 %is_empty, true
  ret i1 %has_items
}

; Returns whether another item follows, or else leaves the array or the object.
define internal i1 @next_item(ptr %reader, i8 %closing) #0 {
entry:
  %has_more = call i1 @take(ptr %reader, i8 44)  ; ,
  br i1 %has_more, label %done, label %leave
leave:
  call void @expect(ptr %reader, i8 %closing)
  br label %done
done:
  ret i1 %has_more
}

define internal i64 @read_number(ptr %reader) #0 {
  %at = call ptr @skip_blanks(ptr %reader)
  %count = call i64 @strspn(ptr %at, ptr @digits)
  call void @advance(ptr %reader, i64 %count)
  %has_digits = icmp ne i64 %count, 0
  call void @require(ptr %reader, i1 %has_digits)
  %number = call i64 @strtol(ptr %at, ptr null, i32 10)  ; which saturates
  %natural = select i1 %has_digits, i64 %number, i64 0
  ret i64 %natural
}

; Returns a string, having put a zero in the place of its closing quote.
define internal ptr @read_string(ptr %reader) #0 {
entry:
  call void @expect(ptr %reader, i8 34)  ; "
  %start = load ptr, ptr %reader
  br label %scan
scan:
  %at = phi ptr [%start, %entry], [%next, %plain]
  %is_escaped = phi i1 [false, %entry], [%escapes, %plain]
  %character = load i8, ptr %at
  %next = getelementptr i8, ptr %at, i64 1
  %is_control = icmp ult i8 %character, 32
  br i1 %is_control, label %fail, label %plain
plain:
  %meaning = select i1 %is_escaped, i8 0, i8 %character
  %escapes = icmp eq i8 %meaning, 92  ; \
  %is_over = icmp eq i8 %meaning, 34
  br i1 %is_over, label %done, label %scan
done:
  store i8 0, ptr %at
  store ptr %next, ptr %reader
  ret ptr %start
fail:
  call void @require(ptr %reader, i1 false)
  ret ptr @nothing
}

define internal ptr @read_key(ptr %reader) #0 {
  %key = call ptr @read_string(ptr %reader)
  call void @expect(ptr %reader, i8 58)  ; :
  ret ptr %key
}

; Skips a value of the kinds that the format has, and bounds how deep that may go.
define internal void @skip_value(ptr %reader, i64 %depth) #0 {
entry:
  %is_shallow = icmp ult i64 %depth, 16
  call void @require(ptr %reader, i1 %is_shallow)
  %at = call ptr @skip_blanks(ptr %reader)
  %first = load i8, ptr %at
  switch i8 %first, label %number [
    i8 34, label %string  i8 91, label %items  i8 123, label %items  i8 110, label %word]
number:
  call i64 @read_number(ptr %reader)
  ret void
string:
  call ptr @read_string(ptr %reader)
  ret void
word:
  %order = call i32 @strncmp(ptr %at, ptr @null_word, i64 4)
  %is_null = icmp eq i32 %order, 0
  call void @advance(ptr %reader, i64 4)
  call void @require(ptr %reader, i1 %is_null)
  ret void
items:
  %closing = add i8 %first, 2  ; for both kinds of bracket
  %is_object = icmp eq i8 %first, 123
  %deeper = add i64 %depth, 1
  %has_any = call i1 @begin_items(ptr %reader, i8 %first, i8 %closing)
  br i1 %has_any, label %item, label %done
item:
  br i1 %is_object, label %key, label %value
key:
  call ptr @read_key(ptr %reader)
  br label %value
value:
  call void @skip_value(ptr %reader, i64 %deeper)
  %has_more = call i1 @next_item(ptr %reader, i8 %closing)
  br i1 %has_more, label %item, label %done
done:
  ret void
}
