//! Child processes and temporary folders that can't outlive this process, and the paths of the
//! programs that tests run.
//!
//! Destructors don't run on SIGKILL, nor for statics. So each child and folder has a guard: a
//! shell that waits for the end of a pipe which only this process holds, and then cleans up.

use std::{
    env,
    ffi::{OsStr, OsString},
    fs::{self, File},
    net::{Ipv4Addr, SocketAddr, TcpListener},
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus, Stdio},
    sync::{
        LazyLock,
        atomic::{AtomicU32, Ordering},
    },
    time::Duration,
};

use rustix::process::{Pid, Signal, kill_process};

/// Runs `script` when dropped, or when this process dies.
struct Guard(Child);

impl Guard {
    fn new(script: &str, argument: &OsStr) -> Self {
        let guard = Command::new("/bin/sh")
            .args(["-c", &format!("read -r _; {script}"), "guard"])
            .arg(argument)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            // A process group of its own keeps the guard alive through a Ctrl-C.
            .process_group(0)
            .spawn();
        Self(guard.expect("start /bin/sh"))
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        // `wait` closes the pipe first.
        let _ = self.0.wait();
    }
}

/// A child that is killed, with its descendants, when this is dropped or this process dies.
pub struct Process {
    child: Child,
    _guard: Guard,
}

impl Process {
    /// Starts `command` in its guard's process group.
    pub fn spawn(command: &mut Command) -> Self {
        let guard = Guard::new("kill -KILL 0", command.get_program());
        let child = command.process_group(guard.0.id().cast_signed()).spawn();
        let program = command.get_program().display();
        let child = child.unwrap_or_else(|error| panic!("could not start {program}: {error}"));
        Self { child, _guard: guard }
    }

    /// Starts `command` with no input, and both outputs appended to the file `log`.
    pub fn spawn_logged(command: &mut Command, log: &Path) -> Self {
        let log = File::options().create(true).append(true).open(log).expect("open the log");
        Self::spawn(command.stdin(Stdio::null()).stdout(log.try_clone().unwrap()).stderr(log))
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// The child itself, for its pipes.
    pub fn child(&mut self) -> &mut Child {
        &mut self.child
    }

    /// Signals the child alone, unless it has exited.
    pub fn signal(&mut self, signal: Signal) {
        if self.exited().is_none() {
            kill_process(Pid::from_child(&self.child), signal).expect("signal the child");
        }
    }

    pub fn exited(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().expect("poll the child")
    }

    /// Waits, with no deadline, for the child to exit.
    pub async fn wait(&mut self) -> ExitStatus {
        loop {
            if let Some(status) = self.exited() {
                return status;
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }

    /// The child's resident memory.
    pub fn rss_bytes(&self) -> u64 {
        let ps =
            Command::new(tool("ps")).args(["-o", "rss=", "-p", &self.id().to_string()]).output();
        let kib = String::from_utf8(ps.expect("run ps").stdout).unwrap();
        kib.trim().parse::<u64>().expect("the child is running") * 1024
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// A private temporary folder that is removed when this is dropped or this process dies.
pub struct Scratch {
    path: PathBuf,
    _guard: Guard,
}

impl Scratch {
    pub fn new() -> Self {
        let folder = tempfile::Builder::new().prefix("informerd-").tempdir();
        let path = folder.expect("make a temporary folder").keep();
        // The first try can race with a child that is still being killed.
        let guard = Guard::new(r#"rm -rf "$1" || { sleep 1; rm -rf "$1"; }"#, path.as_os_str());
        Self { path, _guard: guard }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Writes a file in one step, so that no reader sees half of it, and returns its path.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path.join(name);
        let partial = self.path.join(format!("{name}.partial"));
        fs::write(&partial, contents).expect("write to the temporary folder");
        fs::rename(partial, &path).expect("rename in the temporary folder");
        path
    }
}

impl Default for Scratch {
    fn default() -> Self {
        Self::new()
    }
}

/// A loopback address that nothing listens on, and that this process gives out only once.
///
/// The port is below the ephemeral range, so no outgoing connection takes it during a restart.
pub fn free_address() -> SocketAddr {
    static NEXT: LazyLock<AtomicU32> = LazyLock::new(|| rand::random_range(0..20_000).into());
    (0..1000)
        .map(|_| 12_000 + (NEXT.fetch_add(1, Ordering::Relaxed) % 20_000) as u16)
        .map(|port| SocketAddr::from((Ipv4Addr::LOCALHOST, port)))
        .find(|address| TcpListener::bind(address).is_ok())
        .expect("a free port on loopback")
}

/// The checkout that this was built from.
pub fn repo_root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("tests/ is in the checkout")
}

/// A program that tests/tools.sh has installed.
pub fn tool(name: &str) -> PathBuf {
    let mut paths = tool_folders().map(|folder| folder.join(name));
    let path = paths.find(|path| path.exists());
    path.unwrap_or_else(|| panic!(".tools/bin/{name} is missing: `make test-rust` installs it"))
}

/// The folders of the installed programs. If `KUBERNETES_MINOR` names a version, such as 1.29, the
/// folder with that version's kube-apiserver and kubectl comes first.
fn tool_folders() -> impl Iterator<Item = PathBuf> {
    let tools = repo_root().join(".tools");
    let kubernetes = env::var("KUBERNETES_MINOR").ok().map(|minor| {
        let folder = tools.join(format!("kubernetes-{minor}"));
        assert!(folder.exists(), "run `tests/tools.sh kubernetes-server={minor}` first");
        folder
    });
    kubernetes.into_iter().chain([tools.join("bin")])
}

/// `PATH`, with the pinned tools first.
pub fn tool_path() -> OsString {
    let rest = env::var_os("PATH").unwrap_or_default();
    let folders = tool_folders().chain(env::split_paths(&rest));
    env::join_paths(folders).expect("the checkout's path has no colon")
}

/// Where a binary of this workspace is: for `informerd`, `$INFORMERD_BIN` or else the dev build.
pub fn binary(name: &str) -> PathBuf {
    if let Some(path) = env::var_os(format!("{}_BIN", name.to_uppercase())) {
        return path.into();
    }
    let target = env::var_os("CARGO_TARGET_DIR").unwrap_or_else(|| "target".into());
    repo_root().join(target).join("debug").join(name)
}
