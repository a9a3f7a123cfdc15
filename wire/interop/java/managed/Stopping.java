import java.util.concurrent.CountDownLatch;
import java.util.concurrent.Semaphore;
import javax.transaction.xa.XAException;
import javax.transaction.xa.XAResource;
import javax.transaction.xa.Xid;

/** A resource whose caller gets no further than one step, "prepare" or "commit", as if it had crashed there. */
record Stopping(XAResource real, String step, CountDownLatch stopped) implements XAResource {
    private void reach(String reached) {
        if (reached.equals(step)) {
            stopped.countDown();
            new Semaphore(0).acquireUninterruptibly();
        }
    }

    @Override
    public int prepare(Xid xid) throws XAException {
        reach("prepare");
        return real.prepare(xid);
    }

    @Override
    public void commit(Xid xid, boolean onePhase) throws XAException {
        reach("commit");
        real.commit(xid, onePhase);
    }

    @Override
    public void start(Xid xid, int flags) throws XAException {
        real.start(xid, flags);
    }

    @Override
    public void end(Xid xid, int flags) throws XAException {
        real.end(xid, flags);
    }

    @Override
    public void rollback(Xid xid) throws XAException {
        real.rollback(xid);
    }

    @Override
    public void forget(Xid xid) throws XAException {
        real.forget(xid);
    }

    @Override
    public Xid[] recover(int flags) throws XAException {
        return real.recover(flags);
    }

    @Override
    public boolean isSameRM(XAResource other) throws XAException {
        return other instanceof Stopping stopping && real.isSameRM(stopping.real);
    }

    @Override
    public int getTransactionTimeout() throws XAException {
        return real.getTransactionTimeout();
    }

    @Override
    public boolean setTransactionTimeout(int seconds) throws XAException {
        return real.setTransactionTimeout(seconds);
    }
}
