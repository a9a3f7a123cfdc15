import jakarta.jms.*;
import java.util.concurrent.atomic.AtomicInteger;

/** The Java end of exchanges with the Go client. The arguments are a user and a trust store. */
final class Peer extends Scenarios {
    private String password;

    private Connection login(String addresses) throws JMSException {
        return factory(0, "imqAddressList", addresses).createConnection(args.get(0), password);
    }

    public void logIn() throws Exception {
        password = Main.stopAt("password");
        login(nodes.get(0)).createSession();
        refused(JMSSecurityException.class, () -> factory(0).createConnection(args.get(0), "wrong"));
        refused(JMSSecurityException.class, () -> factory(0).createConnection());
    }

    /** Obeys "ADDRESS QUEUE COMPRESS": expects the samples at QUEUE, and sends its own to QUEUE.back. */
    public void exchange() throws Exception {
        System.setProperty("javax.net.ssl.trustStore", args.get(1));
        System.setProperty("javax.net.ssl.trustStorePassword", "trust");
        logIn();
        for (String order; !(order = Main.stopAt("ready")).equals("end");) {
            String[] words = order.split(" ");
            Connection connection = login(words[0]);
            connection.start();
            Session session = connection.createSession();
            Samples.expect(session, queue(words[1]));
            Samples.send(session, queue(words[1] + ".back"), Boolean.parseBoolean(words[2]));
            background(connection::close); // a tunnel takes seconds over it
        }
        failOver(Main.stopAt("where"));
    }

    /** A tunnel has no socket whose end would show that its node is dead. */
    private void failOver(String tunnels) throws Exception {
        Connection connection = factory(0, "imqAddressList", tunnels, "imqReconnectEnabled", "true").createConnection(args.get(0), password);
        connection.start();
        AtomicInteger received = new AtomicInteger();
        connection.createSession().createConsumer(queue("failover")).setMessageListener(message -> received.incrementAndGet());
        Main.stopAt("listening");
        eventually("a message through the second node", () -> received.get() > 0);
    }
}
