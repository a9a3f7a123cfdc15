import jakarta.jms.*;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.locks.LockSupport;

/** What the broker says has happened to a message has happened. The test gives the destinations their settings. */
final class Outcomes extends Scenarios {
    /** The queue has room for 10. */
    public void flood() throws Exception {
        try (Connection connection = connect(0)) {
            Session session = connection.createSession();
            MessageProducer producer = session.createProducer(queue());
            producer.setDeliveryMode(DeliveryMode.NON_PERSISTENT);
            for (String text : numbers(0, 1000)) {
                producer.send(session.createTextMessage(text));
            }
        }
    }

    /** The last of the six topics has room for one. */
    public void wildcard() throws Exception {
        Session session = connect(0).createSession(Session.CLIENT_ACKNOWLEDGE);
        MessageConsumer[] consumers = new MessageConsumer[6];
        for (int i = 0; i < consumers.length; i++) {
            consumers[i] = session.createConsumer(session.createTopic("w.t" + i));
        }
        send(session, session.createTopic("w.t5"), "filler");
        refused(JMSException.class, () -> send(session, session.createTopic("w.*"), "refused"));
        expect(consumers[5], "filler").acknowledge();
        send(session, session.createTopic("w.*"), "stored");
        for (MessageConsumer consumer : consumers) {
            expect(consumer, "stored");
        }
    }

    /** The queue's ack_timeout is half the time that a full prefetch buffer takes. */
    public void steadyListener() throws Exception {
        Session sender = connect(0).createSession(Session.SESSION_TRANSACTED);
        send(sender, queue(), numbers(0, 2000));
        send(sender, queue(), "end");
        sender.commit();
        AtomicInteger handled = new AtomicInteger();
        try (Connection connection = connect(1)) {
            connection.createSession().createConsumer(queue()).setMessageListener(listener(message -> {
                check(!message.getJMSRedelivered(), "a message timed out in the buffer");
                LockSupport.parkNanos(4_000_000);
                handled.incrementAndGet();
            }));
            eventually("all the messages", () -> handled.get() > 2000);
        }
        expectEmpty(queue());
    }

    /** One life of an application that acknowledges ten at a time, or when no more come, and halts at 15. */
    public void batches() throws Exception {
        MessageConsumer consumer = connect(1).createSession(Session.CLIENT_ACKNOWLEDGE).createConsumer(queue());
        Message last = receive(consumer);
        for (int count = 1; !last.getBody(String.class).equals("29"); count++) {
            if (last.getBody(String.class).equals("15")) {
                Main.stopAt("poisoned");
                Runtime.getRuntime().halt(1);
            }
            Message next = count % 10 == 0 ? null : consumer.receive(100);
            if (next == null) {
                last.acknowledge();
                next = receive(consumer);
            }
            last = next;
        }
        last.acknowledge();
    }
}
