//! A batch plugin that prints what it can see of the machine.

use std::{
    hash::{BuildHasher, RandomState},
    net::{TcpListener, TcpStream, UdpSocket},
    time::{Duration, Instant, SystemTime},
};

use trimtab_sdk::{
    NoSettings,
    batch::{Answer, Request},
};

fn decide(request: &Request, _: &NoSettings) -> Result<Answer, String> {
    let given = |key| request.context.extra.get(key).map_or("", String::as_str);
    match given("then") {
        "flood" => (0..200).for_each(|_| print!("{}", "é".repeat(1_000))),
        "exit" => std::process::exit(0),
        "panic" => {
            trimtab_sdk::log(&"x".repeat(5 << 20));
            panic!("the unthinkable happened")
        }
        _ => {}
    }
    println!("files: {} {}", std::fs::read(given("file")).is_ok(), std::fs::read_dir("/").is_ok());
    let listens =
        TcpListener::bind("127.0.0.1:0").is_ok() || UdpSocket::bind("127.0.0.1:0").is_ok();
    println!("sockets: {} {listens}", TcpStream::connect(given("address")).is_ok());
    println!("environment: {} {}", std::env::vars_os().count(), std::env::args_os().count());
    println!("input: {}", std::io::read_to_string(std::io::stdin()).unwrap_or_default().len());
    let started = Instant::now();
    std::thread::sleep(Duration::from_secs(3600));
    eprintln!(
        "clock: {:?} {:?}",
        SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default(),
        started.elapsed()
    );
    let mut answer = Answer { targets: vec![request.replicas], ..Answer::default() };
    answer.why.message = RandomState::new().hash_one(0).to_string();
    Ok(answer)
}

trimtab_sdk::export!(batch, decide);
