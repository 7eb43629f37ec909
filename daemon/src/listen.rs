//! Listening in a cluster of either address family.

use std::{
    io,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener},
};

use socket2::{Domain, Socket, Type};

const BACKLOG: i32 = 1024;

/// A listener that does not block. `[::]` stands for every address of both families, or of IPv4 where the kernel has
/// no IPv6.
pub fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    let (socket, address) = match Socket::new(Domain::for_address(address), Type::STREAM, None) {
        Ok(socket) => (socket, address),
        Err(_) if address.ip() == Ipv6Addr::UNSPECIFIED => (
            Socket::new(Domain::IPV4, Type::STREAM, None)?,
            SocketAddr::from((Ipv4Addr::UNSPECIFIED, address.port())),
        ),
        Err(error) => return Err(error),
    };
    if address.is_ipv6() {
        // The default is a sysctl's.
        socket.set_only_v6(false)?;
    }
    socket.set_reuse_address(true)?;
    socket.set_nonblocking(true)?;
    socket.bind(&address.into())?;
    socket.listen(BACKLOG)?;
    Ok(socket.into())
}
