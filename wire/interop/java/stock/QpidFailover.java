import jakarta.jms.*;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicLong;

/** Qpid JMS on a failover: URL, while the test ends the first node. The argument is the queue. */
final class QpidFailover extends Scenarios {
    private static final int SENDS = 200;

    /** Sends one message at a time and receives each. It says the longest gap between two sends, in nanoseconds. */
    public void probe() throws Exception {
        Connection connection = qpidFactory(failoverURL()).createConnection();
        connection.setExceptionListener(Main::fail);
        Session session = connection.createSession();
        Queue queue = session.createQueue(args.get(0));
        Set<String> seen = ConcurrentHashMap.newKeySet();
        connection.createSession().createConsumer(queue).setMessageListener(listener(message ->
                check(seen.add(message.getBody(String.class)) || message.getJMSRedelivered(), "a repeat is not marked")));
        connection.start();

        AtomicInteger sent = new AtomicInteger();
        AtomicLong longest = new AtomicLong();
        AtomicBoolean stop = new AtomicBoolean();
        MessageProducer producer = session.createProducer(queue);
        Thread sender = background(() -> {
            for (long last = System.nanoTime(); !stop.get(); sent.incrementAndGet()) {
                producer.send(session.createTextMessage(sent.toString()));
                long now = System.nanoTime();
                longest.accumulateAndGet(now - last, Math::max);
                last = now;
            }
        });
        eventually("sends", () -> sent.get() >= SENDS);
        check(isOnFirstNode(connection), "the client began on another node");
        longest.set(0);
        Main.stopAt("flowing");
        int enough = sent.get() + SENDS;
        eventually("more sends", () -> sent.get() >= enough);
        stop.set(true);
        sender.join();
        eventually("every message", () -> seen.size() == sent.get());
        check(!isOnFirstNode(connection), "the client has not moved");
        connection.close();
        Main.stopAt(longest.toString());
    }

    private boolean isOnFirstNode(Connection connection) throws Exception {
        return connection.getClass().getMethod("getConnectedURI").invoke(connection).toString().startsWith(nodes.get(0));
    }
}
