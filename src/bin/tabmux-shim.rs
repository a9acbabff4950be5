fn main() -> std::process::ExitCode {
    tabmux_shim::main()
}
