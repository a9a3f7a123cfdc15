import jakarta.jms.*;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicInteger;

/**
 * Workers, one on each node, pass tokens around for as long as the test kills nodes. One transaction
 * takes a token from the first queue, records the step in each of the two other queues, and puts the
 * token back with its step raised. So a lost token never ends, a duplicated one repeats a step, and a
 * torn transaction makes the two records differ.
 */
final class Mover extends Scenarios {
    private static final int TOKENS = 12;

    private record Step(int token, int number, int attempt, boolean last) {
        static Step of(Message m) throws JMSException {
            return new Step(m.getIntProperty("token"), m.getIntProperty("number"), m.getIntProperty("attempt"), m.getBooleanProperty("last"));
        }

        Message in(Session session) throws JMSException {
            Message m = session.createMessage();
            m.setIntProperty("token", token);
            m.setIntProperty("number", number);
            m.setIntProperty("attempt", attempt);
            m.setBooleanProperty("last", last);
            return m;
        }
    }

    private final AtomicInteger attempts = new AtomicInteger();
    private final Set<Integer> committed = ConcurrentHashMap.newKeySet();
    private final Set<Integer> rolledBack = ConcurrentHashMap.newKeySet();
    private volatile boolean finishing;
    private volatile boolean finished;

    public void move() throws Exception {
        try (Connection connection = connect(0)) {
            Session session = connection.createSession();
            MessageProducer producer = session.createProducer(queue(args.get(0)));
            for (int token = 0; token < TOKENS; token++) {
                producer.send(new Step(token, 0, 0, false).in(session));
            }
        }
        List<Thread> workers = new ArrayList<>();
        List<AtomicInteger> commits = new ArrayList<>();
        for (int node = 0; node < nodes.size(); node++) {
            Connection connection = connect(node, "imqReconnectEnabled", "true", "imqConsumerFlowLimit", "2");
            AtomicInteger count = new AtomicInteger();
            commits.add(count);
            workers.add(background(() -> work(connection, count)));
        }
        do {
            commits.forEach(count -> count.set(0));
            eventually("commits by every worker", () -> commits.stream().allMatch(count -> count.get() >= 10));
        } while (!Main.stopAt("moving").equals("finish"));

        finishing = true;
        Set<Step> left = readRecord(queue(args.get(1)));
        Set<Step> right = readRecord(queue(args.get(2)));
        finished = true;
        for (Thread worker : workers) {
            worker.join();
        }
        check(left.equals(right), "the two records differ");
        Set<Integer> effective = new HashSet<>();
        left.forEach(step -> effective.add(step.attempt()));
        check(effective.containsAll(committed), "a transaction that committed had no effect");
        check(rolledBack.stream().noneMatch(effective::contains), "a transaction that rolled back took effect");
        for (String queue : args) {
            expectEmpty(queue(queue));
        }
    }

    private void work(Connection connection, AtomicInteger commits) throws Exception {
        Session session = connection.createSession(Session.SESSION_TRANSACTED);
        MessageConsumer consumer = session.createConsumer(queue(args.get(0)));
        MessageProducer tokens = session.createProducer(queue(args.get(0)));
        List<MessageProducer> records = List.of(session.createProducer(queue(args.get(1))), session.createProducer(queue(args.get(2))));
        while (!finished) {
            int attempt = attempts.incrementAndGet();
            try {
                Message message = consumer.receive(200);
                if (message == null) {
                    continue;
                }
                Step token = Step.of(message);
                Step step = new Step(token.token(), token.number(), attempt, finishing);
                for (MessageProducer record : records) {
                    record.send(step.in(session));
                }
                if (!step.last()) {
                    tokens.send(new Step(step.token(), step.number() + 1, 0, false).in(session));
                }
                if (attempt % 10 == 0) {
                    rolledBack.add(attempt);
                    session.rollback();
                    continue;
                }
                session.commit();
                committed.add(attempt);
                commits.incrementAndGet();
            } catch (TransactionRolledBackException e) {
                rolledBack.add(attempt);
            } catch (JMSException e) {
                System.err.println("attempt " + attempt + ": " + e);
                retry("rollback", session::rollback);
            }
        }
        connection.close();
    }

    /** Reads until every token has ended and each of its steps has come, once. */
    private Set<Step> readRecord(Queue queue) throws JMSException {
        Map<List<Integer>, Step> steps = new HashMap<>();
        try (Connection connection = connect(0)) {
            MessageConsumer consumer = connection.createSession(Session.DUPS_OK_ACKNOWLEDGE).createConsumer(queue);
            int ended = 0;
            int expected = 0;
            while (ended < TOKENS || steps.size() < expected) {
                Step step = Step.of(receive(consumer));
                equal(null, steps.put(List.of(step.token(), step.number()), step), "an earlier record of " + step);
                if (step.last()) {
                    ended++;
                    expected += step.number() + 1;
                }
            }
            equal(expected, steps.size(), "number of steps");
        }
        return new HashSet<>(steps.values());
    }
}
