fn main() -> std::process::ExitCode {
    procman::cli::main()
}
