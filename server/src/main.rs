fn main() -> std::process::ExitCode {
    informerd::main()
}
