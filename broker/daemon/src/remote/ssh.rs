//! Getting past a dead ssh master. With `ControlMaster`, every ssh to a host joins one connection, and
//! after a sleep or a change of network each of them waits on it for minutes.

use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use tokio::process::Command;
use tokio::time::timeout;

/// A master answers this without the network.
const CHECKS_WITHIN: Duration = Duration::from_secs(2);

/// If the command is an ssh that would join a master, the same with a connection of its own.
pub async fn without_master(command: &[String]) -> Option<Vec<String>> {
    if !joins_master(command).await? {
        return None;
    }
    // `-S` beats the config and `-o`, but a later `-S` beats it in turn. One that does not is part
    // of the command for the other machine.
    let mut words = with_options(command, ["-S", "none"])?;
    if let Some(given) = command.iter().position(|word| word == "-S")
        && joins_master(&words).await?
    {
        *words.get_mut(given + 3)? = "none".into();
    }
    Some(words)
}

async fn joins_master(command: &[String]) -> Option<bool> {
    let check = with_options(command, ["-O", "check"])?;
    let checked = Command::new(&check[0])
        .args(&check[1..])
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .kill_on_drop(true)
        .status();
    let ended = timeout(CHECKS_WITHIN, checked).await;
    Some(!matches!(ended, Ok(Ok(status)) if !status.success()))
}

/// `None` for any other program. The options come first, as what follows the host may be a command.
fn with_options(command: &[String], options: [&str; 2]) -> Option<Vec<String>> {
    let (program, rest) = command.split_first()?;
    let mut words = vec![program.clone()];
    words.extend(options.map(String::from));
    words.extend_from_slice(rest);
    (Path::new(program).file_stem()? == "ssh").then_some(words)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_ssh_itself_is_given_options() {
        let given = |line: &str| {
            let command = Vec::from_iter(line.split(' ').map(String::from));
            with_options(&command, ["-S", "none"]).map(|words| words.join(" "))
        };
        assert_eq!(
            given("/bin/ssh box sudo").unwrap(),
            "/bin/ssh -S none box sudo"
        );
        assert_eq!(given("gcloud compute ssh box"), None);
        assert_eq!(given("sshpass ssh box"), None);
    }
}
