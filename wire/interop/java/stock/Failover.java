import jakarta.jms.*;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicInteger;

/** A producer and a consumer that keep working while the test kills a node. */
final class Failover extends Scenarios {
    private final AtomicBoolean sending = new AtomicBoolean(true);

    public void createQueues() throws Exception {
        Session session = session(0);
        for (String queue : args) {
            session.createProducer(queue(queue)).close();
        }
    }

    /** The first node is full, so the client must go on to the second. */
    public void passOver() throws Exception {
        com.sun.messaging.ConnectionFactory factory = new com.sun.messaging.ConnectionFactory();
        factory.setProperty("imqAddressList", String.join(",", nodes));
        try (Connection connection = factory.createConnection()) {
            connection.createSession();
            String at = ((com.sun.messaging.jms.Connection) connection).getBrokerAddress();
            check(at.contains(nodes.get(1)), "connected to " + at);
        }
    }

    /** Any exception, gap, repeat or redelivered flag fails this. */
    public void undisturbed() throws Exception {
        Queue queue = queue(args.get(0));
        Connection connection = connect(0);
        connection.setExceptionListener(Main::fail);
        AtomicInteger received = new AtomicInteger();
        Thread sender = background(() -> {
            Session session = connection.createSession();
            MessageProducer producer = session.createProducer(queue);
            for (int n = 0; sending.get(); n++) {
                producer.send(session.createTextMessage("" + n));
            }
            producer.send(session.createTextMessage("end"));
        });
        Thread receiver = background(() -> {
            MessageConsumer consumer = connection.createSession().createConsumer(queue);
            for (Message message; !"end".equals((message = receive(consumer)).getBody(String.class));) {
                equal("" + received.getAndIncrement(), message.getBody(String.class), "body");
                equal(false, message.getJMSRedelivered(), "JMSRedelivered");
            }
        });
        eventually("traffic", () -> received.get() >= 100);
        Main.stopAt("flowing");
        int before = received.get();
        eventually("traffic after the kill", () -> received.get() >= before + 200);
        sending.set(false);
        sender.join();
        receiver.join();
        connection.close();
        expectEmpty(queue);
    }

    /** With reconnection on, calls may fail, but what was confirmed holds, and the client ID and temporary queue move too. */
    public void reconnect() throws Exception {
        Connection connection = connect(0, "imqReconnectEnabled", "true", "imqConfiguredClientID", name);
        Session idle = connection.createSession();
        TemporaryQueue temporary = idle.createTemporaryQueue();
        MessageConsumer replies = idle.createConsumer(temporary);

        Set<Integer> confirmed = ConcurrentHashMap.newKeySet();
        Set<Integer> seen = ConcurrentHashMap.newKeySet();
        Thread sender = background(() -> sendThroughFailures(connection.createSession(), confirmed));
        background(() -> receiveThroughFailures(connection.createSession(Session.CLIENT_ACKNOWLEDGE), seen));
        eventually("traffic", () -> seen.size() >= 100);
        Main.stopAt("flowing");
        int before = confirmed.size();
        eventually("traffic after the kill", () -> confirmed.size() >= before + 100);
        sending.set(false);
        sender.join();
        eventually("every confirmed message", () -> seen.containsAll(confirmed));
        expectNoMore(idle, temporary, replies);
    }

    private void sendThroughFailures(Session session, Set<Integer> confirmed) throws JMSException {
        MessageProducer producer = session.createProducer(queue());
        for (int n = 0; sending.get(); n++) {
            try {
                producer.send(session.createTextMessage("" + n));
                confirmed.add(n);
            } catch (JMSException e) {
                System.err.println("send " + n + " is in doubt: " + e);
            }
        }
    }

    private void receiveThroughFailures(Session session, Set<Integer> seen) throws Exception {
        MessageConsumer consumer = session.createConsumer(queue());
        int acknowledged = -1;
        while (true) {
            try {
                Message message = consumer.receive();
                int n = Integer.parseInt(message.getBody(String.class));
                check(n > acknowledged, n + " came after " + acknowledged + " was acknowledged");
                check(seen.add(n) || message.getJMSRedelivered(), n + " came again unmarked");
                message.acknowledge();
                acknowledged = n;
            } catch (JMSException e) {
                System.err.println("recovering from: " + e);
                retry("recover", session::recover);
            }
        }
    }
}
