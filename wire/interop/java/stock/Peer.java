/** The Java end of an exchange with the Go client. The argument is the queue. */
final class Peer extends Scenarios {
    public void sendPlain() throws Exception {
        Samples.send(session(0), queue(args.get(0)), false);
    }

    public void sendCompressed() throws Exception {
        Samples.send(session(0), queue(args.get(0)), true);
    }

    public void expect() throws Exception {
        Samples.expect(session(0), queue(args.get(0)));
    }
}
