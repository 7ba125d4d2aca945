fn main() {
    // A host wipes the whole memory after each call, and the default stack of 1 MiB would be most of it.
    println!("cargo::rustc-link-arg=-zstack-size=65536");
}
