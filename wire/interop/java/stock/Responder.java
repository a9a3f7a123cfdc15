import jakarta.jms.*;
import java.util.ArrayList;
import java.util.List;

/** Replies through producers without a destination. The argument is how many replies each of the sessions sends. */
final class Responder extends Scenarios {
    private static final int SESSIONS = 32;

    public void repliesToDeletedQueues() throws Exception {
        int replies = Integer.parseInt(args.get(0));
        Connection asker = connect(0), responder = connect(1);
        List<Thread> threads = new ArrayList<>();
        for (int i = 0; i < SESSIONS; i++) {
            Session asking = asker.createSession(), responding = responder.createSession();
            threads.add(new Thread(() -> {
                try {
                    respond(asking, responding, replies);
                } catch (JMSException e) {
                    Main.fail(e);
                }
            }));
        }
        threads.forEach(Thread::start);
        for (Thread thread : threads) {
            thread.join();
        }
    }

    private static void respond(Session asking, Session responding, int replies) throws JMSException {
        MessageProducer producer = responding.createProducer(null);
        TemporaryQueue lasting = asking.createTemporaryQueue();
        producer.send(lasting, responding.createTextMessage("first"));
        for (int i = 0; i < replies; i++) {
            TemporaryQueue once = asking.createTemporaryQueue();
            producer.send(once, responding.createTextMessage("reply"));
            once.delete();
        }
        producer.send(lasting, responding.createTextMessage("last"));
        MessageConsumer consumer = asking.createConsumer(lasting);
        for (String text : List.of("first", "last")) {
            equal(text, receive(consumer).getBody(String.class), "a reply to the lasting queue");
        }
        producer.close();
    }
}
