import jakarta.jms.*;
import java.util.ArrayList;
import java.util.Enumeration;
import java.util.List;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Semaphore;
import java.util.concurrent.TimeUnit;

/** Which messages a queue hands out, to whom, and in what order. */
final class Queues extends Scenarios {
    public void everyPairOfNodes() throws Exception {
        List<Session> sessions = List.of(session(0), session(1), session(2));
        for (Session from : sessions) {
            for (Session to : sessions) {
                send(from, queue(), numbers(0, 5));
                try (MessageConsumer consumer = to.createConsumer(queue())) {
                    expectDelivery(1, consumer, numbers(0, 5));
                    expectNoMore(from, queue(), consumer);
                }
            }
        }
    }

    public void priorities() throws Exception {
        Session session = session(0);
        MessageProducer producer = session.createProducer(queue());
        for (String text : List.of("4a", "0a", "9a", "4b", "9b", "0b")) {
            producer.send(session.createTextMessage(text), DeliveryMode.PERSISTENT, text.charAt(0) - '0', 0);
        }
        // With room for one message, the client has nothing to sort by itself.
        expect(session(1, "imqConsumerFlowLimit", "1").createConsumer(queue()), "9a", "9b", "4a", "4b", "0a", "0b");
    }

    public void asynchronousSendsPastThePrefetchLimit() throws Exception {
        String[] texts = numbers(0, 2500);
        Semaphore completed = new Semaphore(0);
        Session session = session(0);
        MessageProducer producer = session.createProducer(queue());
        for (String text : texts) {
            producer.send(session.createTextMessage(text), new CompletionListener() {
                @Override
                public void onCompletion(Message message) {
                    completed.release();
                }

                @Override
                public void onException(Message message, Exception e) {
                    Main.fail(e);
                }
            });
        }
        check(completed.tryAcquire(texts.length, TIMEOUT_MS, TimeUnit.MILLISECONDS), "not every send completed");
        expectDelivery(1, connect(1).createSession(Session.CLIENT_ACKNOWLEDGE).createConsumer(queue()), texts).acknowledge();
    }

    public void idleConsumerHoldsNoMoreThanItsLimit() throws Exception {
        MessageConsumer idle = session(1, "imqConsumerFlowLimit", "10").createConsumer(queue());
        send(session(0), queue(), numbers(0, 60));
        expect(idle, "0");
        expect(session(2, "imqConsumerFlowLimit", "3").createConsumer(queue()), numbers(10, 60));
    }

    public void unconfirmedSendsKeepTheirOrder() throws Exception {
        try (Connection connection = connect(0)) {
            Session session = connection.createSession();
            MessageProducer producer = session.createProducer(queue());
            producer.setDeliveryMode(DeliveryMode.NON_PERSISTENT);
            for (String text : numbers(0, 500)) {
                producer.send(session.createTextMessage(text));
            }
        }
        expect(connect(1).createSession(Session.DUPS_OK_ACKNOWLEDGE).createConsumer(queue()), numbers(0, 500));
    }

    public void listenersShareTheWork() throws Exception {
        Set<String> seen = ConcurrentHashMap.newKeySet();
        Set<Integer> busy = ConcurrentHashMap.newKeySet();
        for (int node : List.of(0, 1, 2)) {
            session(node).createConsumer(queue()).setMessageListener(message -> {
                busy.add(node);
                collectOnce(seen).onMessage(message);
            });
        }
        send(session(0), queue(), numbers(0, 60));
        eventually("all messages", () -> seen.size() == 60);
        equal(3, busy.size(), "listeners that got work");
    }

    public void selectorsLeaveTheRest() throws Exception {
        Session session = session(0);
        MessageProducer producer = session.createProducer(queue());
        for (int i = 0; i < 6; i++) {
            Message message = session.createTextMessage("" + i);
            message.setIntProperty("n", i);
            producer.send(message);
        }
        Session other = session(1);
        refused(InvalidSelectorException.class, () -> other.createConsumer(queue(), "n >"));
        refused(InvalidSelectorException.class, () -> other.createConsumer(queue(), "TRUE = 0"));
        refused(InvalidSelectorException.class, () -> other.createBrowser(queue(), "n >"));
        equal(List.of("4", "5"), browse(other.createBrowser(queue(), "n > 3")), "browsed");
        expect(other.createConsumer(queue(), "n / 2 * 2 <> n"), "1", "3", "5");
        expect(other.createConsumer(queue()), "0", "2", "4");
    }

    public void browsingTakesNothing() throws Exception {
        Session session = connect(0).createSession(Session.SESSION_TRANSACTED);
        equal(List.of(), browse(session.createBrowser(queue())), "browsed before the queue exists");
        send(session, queue(), numbers(0, 1200));
        session.commit();
        equal(List.of(numbers(0, 1200)), browse(session(1).createBrowser(queue())), "browsed");
        expectDelivery(1, session(2).createConsumer(queue()), "0");
    }

    public void browsingInBatches() throws Exception {
        Session session = connect(0).createSession(Session.SESSION_TRANSACTED);
        MessageProducer producer = session.createProducer(queue());
        int count = 200;
        for (int i = 0; i < count; i++) {
            Message message = session.createTextMessage("x".repeat(100_000));
            message.setIntProperty("n", i);
            producer.send(message);
        }
        session.commit();
        Session browsing = session(1);
        check(!browsing.createBrowser(queue(), "n < 0").getEnumeration().hasMoreElements(), "nothing matches");
        equal(1, browse(browsing.createBrowser(queue(), "n = 199")).size(), "matches in the last batch");

        QueueBrowser browser = browsing.createBrowser(queue());
        Enumeration<?> first = browser.getEnumeration(), second = browser.getEnumeration();
        for (int i = 0; i < count / 2; i++) {
            for (Enumeration<?> messages : List.of(first, second)) {
                check(messages.hasMoreElements() && messages.hasMoreElements(), "there are more");
                equal(i, ((Message) messages.nextElement()).getIntProperty("n"), "browsed");
            }
        }
        // The batches that are yet to come lose their messages, and later arrivals are not shown.
        MessageConsumer consumer = session.createConsumer(queue(), "n >= 170");
        for (int i = 170; i < count; i++) {
            check(consumer.receive(30_000) != null, "received");
        }
        send(session, queue(), "later");
        session.commit();
        for (Enumeration<?> messages : List.of(first, second)) {
            int next = count / 2;
            while (messages.hasMoreElements()) {
                equal(next++, ((Message) messages.nextElement()).getIntProperty("n"), "browsed");
            }
            equal(170, next, "the end");
        }
    }

    public void deliveryDelay() throws Exception {
        Session session = session(0);
        MessageConsumer consumer = session(1).createConsumer(queue());
        MessageProducer producer = session.createProducer(queue());
        producer.setDeliveryDelay(3_600_000);
        producer.send(session.createTextMessage("in an hour"));
        producer.setDeliveryDelay(700);
        producer.send(session.createTextMessage("soon"));
        long due = expect(consumer, "soon").getJMSDeliveryTime();
        check(due > 0 && System.currentTimeMillis() >= due, "the message came early");
        expectNoMore(session, queue(), consumer);
    }

    public void expiredMessageGoesToTheDeadMessageQueue() throws Exception {
        Session session = session(0);
        Message message = session.createTextMessage("stale");
        message.setStringProperty("scenario", name);
        session.createProducer(queue()).send(message, DeliveryMode.PERSISTENT, 4, 100);
        expectDead("stale", "EXPIRED");
        expectEmpty(queue());
    }

    public void connectionFlowLimit() throws Exception {
        Session session = connect(0).createSession(Session.SESSION_TRANSACTED);
        send(session, queue(), numbers(0, 200));
        session.commit();
        expect(connect(1, "imqConnectionFlowLimitEnabled", "true", "imqConnectionFlowLimit", "10", "imqConnectionFlowCount", "3")
                .createSession(Session.DUPS_OK_ACKNOWLEDGE).createConsumer(queue()), numbers(0, 200));
    }

    /** How application servers consume. */
    public void connectionConsumer() throws Exception {
        Set<String> seen = ConcurrentHashMap.newKeySet();
        try (Connection connection = connect(1)) {
            Session session = connection.createSession();
            session.setMessageListener(collectOnce(seen));
            ServerSession worker = new ServerSession() {
                @Override
                public Session getSession() {
                    return session;
                }

                @Override
                public void start() {
                    session.run();
                }
            };
            connection.createConnectionConsumer(queue(), null, () -> worker, 1);
            send(session(0), queue(), numbers(0, 20));
            eventually("all messages", () -> seen.size() == 20);
        }
        expectEmpty(queue());
    }

    private static List<String> browse(QueueBrowser browser) throws JMSException {
        List<String> texts = new ArrayList<>();
        for (Enumeration<?> messages = browser.getEnumeration(); messages.hasMoreElements();) {
            texts.add(((TextMessage) messages.nextElement()).getText());
        }
        return texts;
    }
}
