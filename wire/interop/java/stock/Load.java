import jakarta.jms.*;
import java.nio.ByteBuffer;
import java.util.BitSet;
import java.util.Random;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.Semaphore;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicLong;

/** Times persistent messages through a queue. Each client has its own connection, with the default settings. */
final class Load extends Scenarios {
    private static final int BODY_SIZE = 1024;
    private static final int ASYNCHRONOUS_WINDOW = 1024;
    private static final int ACKNOWLEDGE_EVERY = 100;

    /** Obeys "QUEUE PRODUCERS ASYNCHRONOUS COUNT", and says the nanoseconds until the last confirmation and the last acknowledgement. */
    public void serve() throws Exception {
        for (String order = Main.stopAt("ready");;) {
            String[] words = order.split(" ");
            Run run = new Run(queue(words[0]), Boolean.parseBoolean(words[2]), Integer.parseInt(words[3]));
            order = Main.stopAt(run.time(Integer.parseInt(words[1])));
        }
    }

    private final class Run implements CompletionListener {
        private final Queue queue;
        private final boolean asynchronous;
        private final int count;
        private final AtomicInteger issued = new AtomicInteger();
        private final Semaphore window = new Semaphore(ASYNCHRONOUS_WINDOW);
        private final CountDownLatch unconfirmed;
        private final AtomicLong lastConfirmation = new AtomicLong(Long.MIN_VALUE);

        Run(Queue queue, boolean asynchronous, int count) {
            this.queue = queue;
            this.asynchronous = asynchronous;
            this.count = count;
            unconfirmed = new CountDownLatch(count);
        }

        String time(int producers) throws Exception {
            Connection[] connections = new Connection[producers + 1];
            CountDownLatch go = new CountDownLatch(1);
            for (int i = 0; i < producers; i++) {
                connections[i] = connect(0);
                Session session = connections[i].createSession();
                MessageProducer producer = session.createProducer(queue);
                background(() -> {
                    go.await();
                    produce(session, producer);
                });
            }
            connections[producers] = connect(0);
            Session session = connections[producers].createSession(Session.CLIENT_ACKNOWLEDGE);
            MessageConsumer consumer = session.createConsumer(queue);

            long start = System.nanoTime();
            go.countDown();
            consume(consumer);
            long consumed = System.nanoTime();
            check(unconfirmed.await(TIMEOUT_MS, TimeUnit.MILLISECONDS), "a send was never confirmed");
            check(!session.createBrowser(queue).getEnumeration().hasMoreElements(), "the queue is not empty");
            for (Connection connection : connections) {
                connection.close();
            }
            return (lastConfirmation.get() - start) + " " + (consumed - start);
        }

        private void produce(Session session, MessageProducer producer) throws Exception {
            byte[] body = new byte[BODY_SIZE];
            new Random(1).nextBytes(body);
            for (int number; (number = issued.getAndIncrement()) < count;) {
                ByteBuffer.wrap(body).putInt(number);
                BytesMessage message = session.createBytesMessage();
                message.writeBytes(body);
                if (asynchronous) {
                    window.acquire();
                    producer.send(message, this);
                } else {
                    producer.send(message);
                    confirm();
                }
            }
        }

        private void consume(MessageConsumer consumer) throws JMSException {
            BitSet seen = new BitSet(count);
            for (int received = 1; received <= count; received++) {
                BytesMessage message = (BytesMessage) receive(consumer);
                int number = message.readInt();
                check(message.getBodyLength() == BODY_SIZE && number < count && !seen.get(number), "a message came twice, or damaged");
                seen.set(number);
                if (received % ACKNOWLEDGE_EVERY == 0 || received == count) {
                    message.acknowledge();
                }
            }
        }

        private void confirm() {
            lastConfirmation.accumulateAndGet(System.nanoTime(), Math::max);
            unconfirmed.countDown();
        }

        @Override
        public void onCompletion(Message message) {
            window.release();
            confirm();
        }

        @Override
        public void onException(Message message, Exception failure) {
            Main.fail(failure);
        }
    }
}
