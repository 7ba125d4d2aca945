;; Python seeds its hashes at random, so a set of strings would have one order in a preview and another in
;; each build. componentize-py passes on no variables, but it links any library that it finds beside the
;; action, and this one sets the variable before the interpreter starts.
(module
  (@dylink.0 (mem-info (memory 17 0)) (needed "libc.so"))
  (import "env" "memory" (memory 1))
  (import "env" "__memory_base" (global $base i32))
  (import "env" "putenv" (func $putenv (param i32) (result i32)))
  (data (global.get $base) "PYTHONHASHSEED=0\00")
  (func (export "__wasm_call_ctors") (drop (call $putenv (global.get $base)))))
