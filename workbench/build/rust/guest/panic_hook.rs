//! Linked into every Rust action as an object file, so that a crate reports its panics without
//! having to ask. The trap that follows a panic says only "unreachable".

#[link(wasm_import_module = "wanaku:evaluator/log")]
unsafe extern "C" {
    #[link_name = "error"]
    fn log_error(text: *const u8, length: usize);
}

extern "C" fn install() {
    std::panic::set_hook(Box::new(|panic| {
        let payload = panic.payload();
        let message = (payload.downcast_ref::<&str>().copied())
            .or_else(|| payload.downcast_ref::<String>().map(String::as_str))
            .unwrap_or("no message");
        let report = match panic.location() {
            Some(place) => format!("Panic: {message} at {}:{}", place.file(), place.line()),
            None => format!("Panic: {message}"),
        };
        unsafe { log_error(report.as_ptr(), report.len()) }
    }));
}

#[used]
#[unsafe(link_section = ".init_array")]
static ON_START: extern "C" fn() = install;
