fn main() -> std::process::ExitCode {
    tabmux_broker::cli::main()
}
